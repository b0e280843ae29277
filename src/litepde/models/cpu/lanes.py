"""A Numba type for 16 floats that are worked on at once, and the ways to load and store it.

Numba's automatic vectoriser does not keep the sums of a matrix product in registers. An explicit vector
type does, and LLVM fits it to whichever registers the processor has (AVX2 or AVX-512). Values add,
subtract and multiply with each other and with numbers.

These functions exist only inside compiled code, except that those named `emit_…` help to write new ones.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
VECTOR = ir.VectorType(_FLOAT, LANES)


type Address = Any
"""A pointer to floats, which integers advance and nothing checks. A null one is false.

Integers would be simpler, but are miscompiled: Numba optimises a function again when it is inlined, and LLVM
may by then have turned an integer address into an offset from null, which it assumes is never read.
"""


class _Lanes(types.Type):
    representation = VECTOR


class _Address(types.Type):
    representation = _FLOAT.as_pointer()


@register_model(_Lanes)
@register_model(_Address)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes | _Address) -> None:
        super().__init__(manager, kind, kind.representation)


_lanes, ADDRESS = _Lanes("Lanes"), _Address("Address")


def instruction(result: Any, *parameters: types.Type) -> Callable[[Callable], Any]:
    """Turn `emit(builder, *operands)`, which writes LLVM instructions, into a function that Numba can call."""

    def define(emit: Callable) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = zip(cgutils.unpack_tuple(builder, packed[0]), signature.args[0], parameters, strict=True)
            value = emit(builder, *[context.cast(builder, *each) for each in values])
            return context.get_dummy_value() if result is types.void else value

        def typed(context: Any, *operands: types.Type) -> Any:
            return result(types.StarArgTuple.from_types(operands)), generate

        return intrinsic(typed)

    return define


def _pointer(builder: Any, address: Any, kind: ir.Type) -> Any:
    return builder.bitcast(address, kind.as_pointer())


def emit_row(builder: Any, address: Any, stride: Any, row: int) -> Any:
    """Return the address `row` strides on."""
    return builder.gep(address, [builder.mul(stride, stride.type(row))])


def _shuffle(builder: Any, left: Any, right: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


def emit_repeat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(VECTOR(ir.Undefined), number, _INDEX(0))
    return _shuffle(builder, first, first, [0] * LANES)


repeat = instruction(_lanes, types.float32)(emit_repeat)


@instruction(ADDRESS, types.intp)
def at(builder: Any, number: Any) -> Any:
    """Return the address that a tensor's `data_ptr` stands for."""
    return builder.inttoptr(number, _Address.representation)


def emit_load(builder: Any, address: Any) -> Any:
    return builder.load(_pointer(builder, address, VECTOR), align=4)


def emit_store(builder: Any, address: Any, values: Any) -> None:
    builder.store(values, _pointer(builder, address, VECTOR), align=4)


load = instruction(_lanes, ADDRESS)(emit_load)
store = instruction(types.void, ADDRESS, _lanes)(emit_store)
load_one = instruction(types.float32, ADDRESS)(lambda builder, address: builder.load(address))
store_one = instruction(types.void, ADDRESS, types.float32)(lambda builder, to, number: builder.store(number, to))


@instruction(types.int64, types.intp, types.intp)
def entry(builder: Any, table: Any, index: Any) -> Any:
    """Read a tensor of 64-bit integers, given its `data_ptr`."""
    return builder.load(builder.gep(builder.inttoptr(table, ir.IntType(64).as_pointer()), [index]))


@instruction(types.float32, _lanes)
def total(builder: Any, values: Any) -> Any:
    """Add up the lanes."""
    for distance in (8, 4, 2, 1):
        values = builder.fadd(values, _shuffle(builder, values, values, [i ^ distance for i in range(LANES)]))
    return builder.extract_element(values, _INDEX(0))


@instruction(types.UniTuple(_lanes, 4), ADDRESS, types.intp)
def load_columns(builder: Any, address: Any, stride: Any) -> Any:
    """Load the first four columns of a matrix whose 16 rows lie `stride` apart."""

    def join(rows: range) -> Any:
        if len(rows) == 1:
            start = emit_row(builder, address, stride, rows[0])
            return builder.load(_pointer(builder, start, ir.VectorType(_FLOAT, 4)), align=4)
        half = len(rows) // 2
        return _shuffle(builder, join(rows[:half]), join(rows[half:]), range(4 * len(rows)))

    def interleave(left: Any, right: Any, start: int) -> Any:
        order = [quad + start + step for quad in range(0, LANES, 4) for step in (0, LANES, 1, LANES + 1)]
        return _shuffle(builder, left, right, order)

    # Two rounds of interleaving transpose the four 4×4 blocks, with the shuffles that processors do fastest.
    rows = [join(range(first, LANES, 4)) for first in range(4)]
    for _ in range(2):
        rows = [interleave(rows[pair], rows[pair + 2], start) for pair in (0, 1) for start in (0, 2)]
    return cgutils.pack_array(builder, rows)


@instruction(types.void, ADDRESS, types.intp, _lanes)
def add_to_column(builder: Any, address: Any, stride: Any, values: Any) -> None:
    """Add the lanes to 16 floats that lie `stride` apart."""
    for lane in range(LANES):
        cell = emit_row(builder, address, stride, lane)
        builder.store(builder.fadd(builder.load(cell), builder.extract_element(values, _INDEX(lane))), cell)


@instruction(types.void, ADDRESS)
def prefetch(builder: Any, address: Any) -> None:
    """Start bringing an address into the cache. Any address is allowed."""
    operands = [_pointer(builder, address, ir.IntType(8)), _INDEX(0), _INDEX(2), _INDEX(1)]
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands)


@instruction(types.voidptr, ADDRESS)
def untyped(builder: Any, address: Any) -> Any:
    """Return an address as the pointer that Numba's `carray` takes."""
    return _pointer(builder, address, ir.IntType(8))


def _if_less(context: Any, *operands: types.Type) -> Any:
    """Given (left, right, then, otherwise), choose `then` where `left < right`. Floats and lanes may be mixed."""
    result: Any = _lanes if _lanes in operands else types.float32

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        values = cgutils.unpack_tuple(builder, packed[0])
        left, right, then, otherwise = _all_as(result, context, builder, values, operands)
        return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)

    return result(types.StarArgTuple.from_types(operands)), generate


if_less: Any = intrinsic(_if_less)


def _all_as(result: types.Type, context: Any, builder: Any, values: Any, kinds: Any) -> list[Any]:
    def convert(value: Any, kind: types.Type) -> Any:
        if kind == result:
            return value
        number = context.cast(builder, value, kind, types.float32)
        return emit_repeat(builder, number) if result == _lanes else number

    return [convert(value, kind) for value, kind in zip(values, kinds, strict=True)]


@type_callable(abs)
def _type_size(context: Any) -> Callable:
    return lambda values: _lanes if values == _lanes else None


@lower_builtin(abs, _Lanes)
def _size(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = ir.FunctionType(VECTOR, [VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fabs.v{LANES}f32"), values)


@type_callable(operator.iadd)
@type_callable(operator.add)
def _type_advance(context: Any) -> Callable:
    return lambda address, steps: ADDRESS if address == ADDRESS and isinstance(steps, types.Integer) else None


@lower_builtin(operator.iadd, _Address, types.Integer)
@lower_builtin(operator.add, _Address, types.Integer)
def _advance(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [values[1]])


@type_callable(bool)
def _type_truth(context: Any) -> Callable:
    return lambda address: types.boolean if address == ADDRESS else None


@lower_builtin(bool, _Address)
def _truth(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.is_not_null(builder, values[0])


def _define_operator(operation: Callable, name: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Callable:
        return lambda left, right: _lanes if _lanes in (left, right) else None

    @lower_builtin(operation, _Lanes, _Lanes)
    @lower_builtin(operation, _Lanes, types.Float)
    @lower_builtin(operation, types.Float, _Lanes)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _all_as(_lanes, context, builder, values, signature.args)
        # "contract" lets a product and a sum become one instruction, and changes nothing else.
        return getattr(builder, name)(*operands, flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
