"""Rewriting a graph with int8 weights, and int8 arithmetic in the layers that bear it.

onnxruntime's own quantiser also rounds inside each SiLU and leaves the biases as they are. On the
default backbone that is slower, and moves the probabilities about twice as far.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from cnnlab.inference.int8.observing import Levels, Observed, observe

_CHANNELS = {"Conv": 1, "MatMul": -1}  # The axis, in a layer's input and output.
_LEAST_INPUTS = 8  # A layer on the picture's own channels is quicker in float.
_MOST_NOISE = 0.01  # The few layers above this make half the error, and take little of the time.
# An x86 CPU without VNNI adds two channels' products in 16 bits, which larger weights overflow.
_MOST_SUMMED = 64
_LEAST_STORED = 2048  # Fewer weights save nothing.


class Quantizer:
    def __init__(self, model: onnx.ModelProto, images: np.ndarray) -> None:
        """`images` are training images, as the graph takes them."""
        self._model = model
        constants = {each.name: each for each in model.graph.initializer}
        layers = [
            node
            for node in model.graph.node
            if node.op_type in _CHANNELS and constants.keys() >= set(node.input[1:])
        ]
        axes = {t: _CHANNELS[n.op_type] for n in layers for t in (n.input[0], n.output[0])}
        self._observed = seen = observe(model, axes, images)
        noises = {
            node.output[0]: _noise(node, numpy_helper.to_array(constants[node.input[1]]), seen)
            for node in layers
            if seen[node.input[0]].is_map and seen[node.input[0]].sample.shape[1] >= _LEAST_INPUTS
        }
        self.layers = sorted(noises, key=noises.__getitem__)  # The most sensitive last.
        self.robust = sum(noise <= _MOST_NOISE for noise in noises.values())  # The first so many.

    def quantized(self, layers: Collection[str]) -> onnx.ModelProto:
        """These layers compute in int8. The others only store their weights so."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        graph = _Rewriter(model.graph, self._observed)
        for node in _with_fused_silu(model.graph):
            if node.output[0] not in layers:
                graph.add_in_float(node)
            elif node.op_type == "Conv":
                graph.add_convolution(node)
            else:
                graph.add_product(node)
        graph.finish()
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto, observed: dict[str, Observed]) -> None:
        self._graph, self._observed = graph, observed
        self._constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._nodes: dict[str, NodeProto] = {}  # By output, so that what is shared is made once.

    def add_convolution(self, node: NodeProto) -> None:
        given, made = node.input[0], node.output[0]
        shape, levels = self._constants[node.input[1]].shape, self._observed[given].levels
        is_depthwise = shape[:2] == (self._observed[given].sample.shape[1], 1)
        weights, steps = self._bytes(node.input[1], 0, 127 if is_depthwise else _MOST_SUMMED)
        bias = self._corrected_bias(node, weights * steps, levels) / (levels.step * steps.ravel())
        inputs = [*self._as_bytes(given), *self._weights(node.input[1], weights, steps)]
        inputs += [*self._levels(made), self._put(f"{made}.bias", _whole(bias))]
        self._add("QLinearConv", inputs, f"{made}.sums").attribute.extend(node.attribute)
        self._add("DequantizeLinear", [f"{made}.sums", *self._levels(made)], made)

    def add_product(self, node: NodeProto) -> None:
        made, (given, _, zero) = node.output[0], self._as_bytes(node.input[0])
        weights, steps = self._bytes(node.input[1], 1, _MOST_SUMMED)
        stored = self._weights(node.input[1], weights, steps)[0]
        step = self._put(f"{made}.steps", steps.ravel() * self._observed[node.input[0]].levels.step)
        self._add("MatMulInteger", [given, stored, zero], f"{made}.sums")
        self._add("Cast", [f"{made}.sums"], f"{made}.cast", to=onnx.TensorProto.FLOAT)
        self._add("Mul", [f"{made}.cast", step], made)

    def add_in_float(self, node: NodeProto) -> None:
        """onnxruntime multiplies the stored bytes out as it loads the file."""
        # A kernel head's landmarks come through a cast. Its own weights cancel, and stay exact.
        place = {"Conv": 1, "MatMul": 1, "Gemm": 1, "Cast": 0}.get(node.op_type)
        name = "" if place is None else node.input[place]
        stored = self._constants.get(name, np.empty(0))
        is_large = stored.ndim > 1 and stored.size >= _LEAST_STORED and stored.dtype.kind == "f"
        if place is not None and is_large and not name.endswith("head.weight"):
            is_by_column = node.op_type in ("MatMul", "Cast")
            weights, steps = self._bytes(name, stored.ndim - 1 if is_by_column else 0)
            if node.op_type == "Conv" and node.input[0] in self._observed:
                bias = self._corrected_bias(node, weights * steps, None)
                node.input[2:] = [self._put(f"{node.output[0]}.bias", bias)]
            cast = f"{name}.cast"
            self._add(
                "Cast", [self._put(f"{name}.bytes", weights)], cast, to=onnx.TensorProto.FLOAT
            )
            self._add("Mul", [cast, self._put(f"{name}.shaped_steps", steps)], f"{name}.restored")
            node.input[place] = f"{name}.restored"
        self._nodes[node.output[0]] = node

    def finish(self) -> None:
        nodes = [NodeProto.FromString(each.SerializeToString()) for each in self._nodes.values()]
        used = {name for node in nodes for name in node.input}
        for field in ("node", "initializer", "value_info"):
            self._graph.ClearField(field)
        self._graph.node.extend(nodes)
        self._graph.initializer.extend(
            numpy_helper.from_array(v, name) for name, v in self._constants.items() if name in used
        )

    def _corrected_bias(self, node: NodeProto, rounded: np.ndarray, levels: Levels | None) -> Any:
        """With it, each channel keeps its mean: rounding errors do not cancel over a map."""
        exact, sample = self._constants[node.input[1]], self._observed[node.input[0]].sample

        bias = self._constants[node.input[2]] if len(node.input) > 2 else np.float32(0)
        seen = levels.rounded(sample) if levels else sample
        return bias + _through(exact, sample.mean(0)) - _through(rounded, seen.mean(0))

    def _bytes(self, name: str, axis: int, most: int = 127) -> tuple[np.ndarray, np.ndarray]:
        """Weights as int8, and a step for each place along `axis`."""
        weights = self._constants[name].astype(np.float32)
        others = tuple(n for n in range(weights.ndim) if n != axis)
        steps = np.maximum(np.abs(weights).max(others, keepdims=True), 1e-4) / most
        return np.round(weights / steps).astype(np.int8), steps

    def _weights(self, name: str, weights: np.ndarray, steps: np.ndarray) -> list[str]:
        parts = {"factors": weights, "steps": steps.ravel(), "zero": np.int8(0)}
        return [self._put(f"{name}.{part}", values) for part, values in parts.items()]

    def _as_bytes(self, tensor: str) -> list[str]:
        self._add("QuantizeLinear", [tensor, *self._levels(tensor)], f"{tensor}.bytes")
        return [f"{tensor}.bytes", *self._levels(tensor)]

    def _levels(self, tensor: str) -> list[str]:
        levels = vars(self._observed[tensor].levels)
        return [self._put(f"{tensor}.{part}", value) for part, value in levels.items()]

    def _put(self, name: str, values: Any) -> str:
        self._constants[name] = np.asarray(values)
        return name

    def _add(self, operator: str, inputs: list[str], output: str, **more: Any) -> NodeProto:
        return self._nodes.setdefault(output, helper.make_node(operator, inputs, [output], **more))


def _through(weights: np.ndarray, by_channel: np.ndarray) -> np.ndarray:
    """What a convolution makes of a map that is the same everywhere."""
    by_group = by_channel.reshape(-1, 1, weights.shape[1])
    sums = weights.reshape(len(by_group), -1, weights.shape[1], weights[0, 0].size).sum(3)
    return (sums * by_group).sum(2).ravel()


def _noise(node: NodeProto, weights: np.ndarray, observed: dict[str, Observed]) -> float:
    """What int8 would add to a layer's output, as a share of its variance."""
    given, made = observed[node.input[0]], observed[node.output[0]]
    if node.op_type == "Conv":
        added = _through(weights**2, given.errors) + made.levels.step**2 / 12
    else:
        added = given.errors @ weights**2
    variances = made.sample.var(0)
    return float(np.mean(added / (variances + 0.1 * variances.mean() + 1e-12)))


def _whole(values: np.ndarray) -> np.ndarray:
    return np.round(values).clip(-(2**30), 2**30).astype(np.int32)


def _with_fused_silu(graph: onnx.GraphProto) -> list[NodeProto]:
    """onnxruntime fuses a SiLU by itself, but not behind a DequantizeLinear."""
    gates = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "Sigmoid"}
    nodes = [
        helper.make_node("QuickGelu", n.input[:1], n.output, domain="com.microsoft", alpha=1.0)
        if n.op_type == "Mul" and gates.get(n.input[1]) == n.input[0]
        else n
        for n in graph.node
    ]
    used = {name for node in nodes for name in node.input}
    return [node for node in nodes if node.output[0] not in gates or node.output[0] in used]
