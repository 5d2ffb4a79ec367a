"""What Numba lacks: bfloat16, and vectors of sums that stay in registers through a loop.

Arrays hold float32, or bfloat16 as uint16. Places count elements, and are not checked.
Numba's cache does not watch this file: after changing it, delete `__pycache__`.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, register_model

intrinsic: Any = extending.intrinsic  # Its annotations keep the argument that callers leave out.

LANES = 16  # Channels in a vector.

_FLOAT, _WORD, _HALF = ir.FloatType(), ir.IntType(32), ir.IntType(16)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_PATCH = ir.ArrayType(_VECTOR, 9)


class _Patch(types.Type):
    """A vector for each of 3x3 pixels."""


_patch = _Patch("patch")
register_model(_Patch)(lambda manager, kind: models.PrimitiveModel(manager, kind, _PATCH))


def _like(value: Any, element: Any) -> Any:
    return ir.VectorType(element, LANES) if isinstance(value.type, ir.VectorType) else element


def _widened(builder: Any, value: Any, kind: Any) -> Any:
    if kind == types.float32:
        return value
    word = _like(value, _WORD)
    return builder.bitcast(builder.shl(builder.zext(value, word), word(16)), _like(value, _FLOAT))


def _narrowed(builder: Any, value: Any, kind: Any) -> Any:
    if kind == types.float32:
        return value
    word = _like(value, _WORD)
    bits = builder.bitcast(value, word)
    is_odd = builder.and_(builder.lshr(bits, word(16)), word(1))  # Ties round to even.
    rounded = builder.add(bits, builder.add(is_odd, word(0x7FFF)))
    return builder.trunc(builder.lshr(rounded, word(16)), _like(value, _HALF))


def _address(context: Any, builder: Any, kind: Any, array: Any, place: Any) -> Any:
    element = builder.gep(context.make_array(kind)(context, builder, array).data, [place])
    vector = ir.VectorType(context.get_value_type(kind.dtype), LANES)
    return builder.bitcast(element, vector.as_pointer())


def _patch_addresses(context: Any, builder: Any, kind: Any, arguments: Any) -> Iterator[Any]:
    array, place, row = arguments[:3]
    for y in range(3):
        start = builder.add(place, builder.mul(row, row.type(y)))
        for x in range(3):
            yield _address(context, builder, kind, array, builder.add(start, row.type(x * LANES)))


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


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), generate


@intrinsic
def copy_vector(_: Any, source: Any, place: Any, target: Any, target_place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        stored = builder.load(_address(context, builder, source, *arguments[:2]), align=2)
        converted = _narrowed(builder, _widened(builder, stored, source.dtype), target.dtype)
        builder.store(converted, _address(context, builder, target, *arguments[2:]), align=2)

    return types.void(source, types.intp, target, types.intp), generate


@intrinsic
def load_patch(_: Any, array: Any, place: Any, row: Any) -> Any:
    """From a float32 array whose rows are `row` long, with its top left at `place`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        patch = _PATCH(None)
        for tap, address in enumerate(_patch_addresses(context, builder, array, arguments)):
            patch = builder.insert_value(patch, builder.load(address, align=4), tap)
        return patch

    return _patch(array, types.intp, types.intp), generate


@intrinsic
def store_patch(_: Any, array: Any, place: Any, row: Any, patch: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for tap, address in enumerate(_patch_addresses(context, builder, array, arguments)):
            builder.store(builder.extract_value(arguments[3], tap), address, align=4)

    return types.void(array, types.intp, types.intp, _patch), generate


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, patch: Any) -> Any:
    """total + scale * patch"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        totals, factor, terms = arguments
        first = builder.insert_element(_VECTOR(None), factor, _WORD(0))
        factors = builder.shuffle_vector(first, first, _like(first, _WORD)(0))
        for tap in range(9):
            product = builder.fmul(factors, builder.extract_value(terms, tap), flags=["contract"])
            summed = builder.fadd(builder.extract_value(totals, tap), product, flags=["contract"])
            totals = builder.insert_value(totals, summed, tap)
        return totals

    return _patch(_patch, types.float32, _patch), generate
