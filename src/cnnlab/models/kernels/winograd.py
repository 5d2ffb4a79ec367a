"""A 3x3 convolution with a quarter of the multiplications, and its gradients.

The outputs are cut into 4x4 tiles. A thread takes its images' tiles a block at a time, so that
the planes stay in its cache. Each of the 36 planes is one matrix product:

             channels             filters             filters
            +--------+           +-------+           +-------+
    inputs  |        |     @     |       |     =     |       |  outputs
     6x6 -> | tiles  |  channels |       |     tiles |       | -> 4x4
            +--------+           +-------+           +-------+
                                 weights 3x3

The backward pass runs the same steps in reverse, with each matrix transposed.
"""

from typing import Any

from cnnlab.models.kernels import pooling, tiles
from cnnlab.models.kernels.bridge import kernel, part, step
from cnnlab.models.kernels.product import multiply, multiply_transposed
from cnnlab.models.kernels.vectors import prefetch


@kernel
def weights_to_planes(share: int, shares: int, weight: Any, planes: Any) -> None:
    """From (rows, 3, 3, columns)."""
    for row in part(len(weight), share, shares):
        tiles.read_weights(weight, row, 0, 0, planes, row)


@kernel
def add_planes_to_weights(share: int, shares: int, sums: Any, weight: Any) -> None:
    """`sums` has planes from each thread."""
    for row in part(len(weight), share, shares):
        for thread in range(len(sums)):
            tiles.add_to_weights(weight, row, 0, 0, sums[thread], row)


@kernel
def forward(
    share: int, _: int, plan: Any, room: Any, inputs: Any, weights: Any, bias: Any, outputs: Any
) -> None:
    start, end = plan.starts[share], plan.starts[share + 1]
    ins, outs = room[0][share], room[1][share]
    for first in range(start, end, plan.block):
        block = plan.tiles[first : min(end, first + plan.block)]
        _read_inputs(inputs, plan, block, ins)
        for plane in range(36):
            _look_ahead(inputs, plan, first, plane)
            _look_ahead(outputs, plan, first, plane)
            multiply(plane, ins, weights, outs, len(block), inputs.shape[3])
        _write_outputs(outputs, bias, plan, block, outs)


@kernel
def backward(
    share: int, _: int, plan: Any, room: Any, inputs: Any, weights: Any, gradient: Any, sums: Any
) -> None:
    """Here the rows of `weights` are filters. Of the `sums`, an empty one is not wanted."""
    channels, filters = inputs.shape[3], gradient.shape[3]
    start, end = plan.starts[share], plan.starts[share + 1]
    ins, outs = room[0][share], room[1][share]
    for first in range(start, end, plan.block):
        block = plan.tiles[first : min(end, first + plan.block)]
        _read_gradient(gradient, sums.bias[share], plan, block, outs)
        _read_inputs(inputs, plan, block, ins)
        for plane in range(36):
            _look_ahead(inputs, plan, first, plane)
            _look_ahead(gradient, plan, first, plane)
            _look_ahead(plan.corners, plan, first, plane)
            _look_ahead(sums.inputs, plan, first, plane)
            if sums.weight.size:
                total, adds = sums.weight[share], first > start
                multiply_transposed(plane, ins, outs, total, len(block), channels, adds)
            if sums.inputs.size:
                multiply(plane, outs, weights, ins, len(block), filters)
        if sums.inputs.size:
            _add_to_inputs(sums.inputs, plan, block, ins)


@step
def _look_ahead(maps: Any, plan: Any, first: int, plane: int) -> None:
    """Fetch a 36th of the next block's pixels, which then arrive while this plane multiplies."""
    each = maps.size / len(plan.tiles)
    start = int(each * (first + plan.block * (1 + plane / 36)))
    for place in range(start, start + int(each * plan.block / 36), 64 // maps.itemsize):
        prefetch(maps, place)


@step
def _read_inputs(inputs: Any, plan: Any, block: Any, planes: Any) -> None:
    for row, (n, y, x) in enumerate(block):
        tiles.read_inputs(inputs, n, y - plan.padding, x - plan.padding, planes, row)


@step
def _write_outputs(outputs: Any, bias: Any, plan: Any, block: Any, planes: Any) -> None:
    for row, (n, y, x) in enumerate(block):
        if plan.is_pooled:
            after = plan.floor, plan.dropped, plan.scale, plan.seed
            pooling.write_pooled(
                outputs, n, y // 2, x // 2, planes, row, bias, plan.corners, *after
            )
        else:
            tiles.write_outputs(outputs, n, y, x, planes, row, bias)


@step
def _read_gradient(gradient: Any, of_bias: Any, plan: Any, block: Any, planes: Any) -> None:
    for row, (n, y, x) in enumerate(block):
        if plan.is_pooled:
            pooling.read_pooled_gradient(
                gradient, n, y // 2, x // 2, planes, row, of_bias, plan.corners, plan.scale
            )
        else:
            tiles.read_gradient(gradient, n, y, x, planes, row, of_bias)


@step
def _add_to_inputs(sums: Any, plan: Any, block: Any, planes: Any) -> None:
    for row, (n, y, x) in enumerate(block):
        if y == x == 0:  # Cleared only now, an image is still in the cache when it is added to.
            image = sums[n].reshape(-1)
            for i in range(len(image)):
                image[i] = 0
        tiles.add_to_inputs(sums, n, y - plan.padding, x - plan.padding, planes, row)
