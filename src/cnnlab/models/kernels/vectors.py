"""What Numba lacks: bfloat16, and vectors of channels, as LLVM's instructions.

An array of uint16 holds bfloat16. All arithmetic is in float32.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # Its annotations keep the argument that callers leave out.

LANES = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8  # Floats in a register.

_FLOAT, WORD, _HALF = ir.FloatType(), ir.IntType(32), ir.IntType(16)
SIZE = ir.IntType(64)
VECTOR = ir.VectorType(_FLOAT, LANES)


def _like(value: Any, element: Any) -> Any:
    return ir.VectorType(element, LANES) if isinstance(value.type, ir.VectorType) else element


def _widened(builder: Any, value: Any, kind: Any) -> Any:
    if kind != types.uint16:
        return value
    word = _like(value, WORD)
    return builder.bitcast(builder.shl(builder.zext(value, word), word(16)), _like(value, _FLOAT))


def _narrowed(builder: Any, value: Any, kind: Any) -> Any:
    if kind != types.uint16:
        return value
    word = _like(value, WORD)
    # Adding half of the last kept place rounds, and keeps a NaN, which adding to its bits may not.
    power = builder.bitcast(
        builder.and_(builder.bitcast(value, word), word(0xFF800000)), value.type
    )
    rounded = builder.bitcast(add_product(builder, value, power, value.type(2.0**-8)), word)
    return builder.trunc(builder.lshr(rounded, word(16)), _like(value, _HALF))


@intrinsic
def widen(_: Any, value: Any) -> Any:
    """An array's element as float32."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _widened(builder, arguments[0], value)

    return types.float32(value), generate


@intrinsic
def narrow(_: Any, value: Any, array: Any) -> Any:
    """A float32 as an element for the array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _narrowed(builder, arguments[0], array.dtype)

    return array.dtype(types.float32, array), generate


def instruction(generate: Callable[..., None]) -> Any:
    """Make `generate(builder, *arguments)` callable in a kernel. Arrays reach it as `Memory`."""

    @intrinsic
    def call(_: Any, *kinds: Any) -> Any:
        given = types.StarArgTuple.from_types([types.unliteral(kind) for kind in kinds])

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            values = cgutils.unpack_tuple(builder, arguments[0])
            generate(
                builder,
                *(
                    Memory(context, builder, kind, value)
                    if isinstance(kind, types.Array)
                    else value
                    for kind, value in zip(given, values, strict=True)
                ),
            )

        return types.void(given), emit

    return call


def repeated(builder: Any, value: Any) -> Any:
    """A vector with the value in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, WORD(0))
    return builder.shuffle_vector(first, first, _like(first, WORD)(0))


def add_product(builder: Any, total: Any, first: Any, second: Any) -> Any:
    product = builder.fmul(first, second, flags=["contract"])
    return builder.fadd(total, product, flags=["contract"])


class Memory:
    """A contiguous array, while code is generated. NUMBA_BOUNDSCHECK=1 checks each access.

    An index may mix LLVM's values and Python's numbers. So may `shape`, where a number that is
    known makes addresses cheap. With a `count`, only so many lanes are touched; others read 0.
    """

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        if kind.layout != "C":
            raise TypeError(f"A kernel needs a contiguous array, not {kind}.")
        array = context.make_array(kind)(context, builder, value)
        self._context, self._builder, self._dtype = context, builder, kind.dtype
        self._data, self._bounds = array.data, cgutils.unpack_tuple(builder, array.shape)
        self._stored = ir.VectorType(context.get_value_type(kind.dtype), LANES)
        self.shape = list(self._bounds)

    def scalar(self, index: Sequence[Any]) -> Any:
        self._check(index, SIZE(1))
        return self._builder.load(self.address(index))

    def load(self, index: Sequence[Any], count: Any = None) -> Any:
        builder, address = self._builder, self._vector_address(index, count)
        if count is None:
            stored = builder.load(address, align=1)
        else:
            mask, zeros = self._mask(count), self._stored(None)
            stored = self._masked("load", self._stored, [address, WORD(1), mask, zeros])
        return _widened(builder, stored, self._dtype)

    def store(self, index: Sequence[Any], vector: Any, count: Any = None) -> None:
        builder, address = self._builder, self._vector_address(index, count)
        stored = _narrowed(builder, vector, self._dtype)
        if count is None:
            builder.store(stored, address, align=1)
        else:
            self._masked("store", ir.VoidType(), [stored, address, WORD(1), self._mask(count)])

    def offset(self, index: Sequence[Any]) -> Any:
        builder, offset = self._builder, SIZE(0)
        for place, length in zip(index, self.shape, strict=True):
            offset = builder.add(builder.mul(offset, _size(length)), _size(place))
        return offset

    def address(self, index: Sequence[Any]) -> Any:
        return self._builder.gep(self._data, [self.offset(index)])

    def prefetch(self, index: Sequence[Any], beyond: Any = 0) -> None:
        """Start to bring a line into the second cache. It may lie outside the array."""
        builder = self._builder
        address = builder.bitcast(
            builder.gep(self.address(index), [_size(beyond)]), cgutils.voidptr_t
        )
        self._call("llvm.prefetch.p0", ir.VoidType(), [address, WORD(0), WORD(2), WORD(1)])

    def _vector_address(self, index: Sequence[Any], count: Any) -> Any:
        self._check(index, SIZE(LANES) if count is None else count)
        return self._builder.bitcast(self.address(index), self._stored.as_pointer())

    def _check(self, index: Sequence[Any], count: Any) -> None:
        if not self._context.enable_boundscheck:
            return
        builder = self._builder
        last = builder.add(_size(index[-1]), builder.sub(count, SIZE(1)))
        faults = [builder.icmp_unsigned(">=", last, self._bounds[-1])]
        for place, length, bound in zip(index, self.shape, self._bounds, strict=True):
            faults.append(builder.icmp_unsigned(">=", _size(place), bound))
            faults.append(builder.icmp_unsigned("!=", _size(length), bound))
        is_used = builder.icmp_signed(">", count, SIZE(0))
        # An exception would be lost on a worker's thread.
        with builder.if_then(builder.and_(is_used, reduce(builder.or_, faults))):
            self._call("llvm.trap", ir.VoidType(), [])

    def _mask(self, count: Any) -> Any:
        counts = repeated(self._builder, self._builder.trunc(count, WORD))
        return self._builder.icmp_signed("<", counts.type(list(range(LANES))), counts)

    def _masked(self, verb: str, result: Any, arguments: list[Any]) -> Any:
        element = "f32" if self._dtype == types.float32 else str(self._stored.element)
        return self._call(f"llvm.masked.{verb}.v{LANES}{element}.p0", result, arguments)

    def _call(self, name: str, result: Any, arguments: list[Any]) -> Any:
        kind = ir.FunctionType(result, [each.type for each in arguments])
        function = cgutils.get_or_insert_function(self._builder.module, kind, name)
        return self._builder.call(function, arguments)


@instruction
def prefetch(builder: Any, array: Memory, place: Any) -> None:
    array.prefetch([0] * len(array.shape), place)


def _size(value: Any) -> Any:
    return SIZE(value) if isinstance(value, int) else value
