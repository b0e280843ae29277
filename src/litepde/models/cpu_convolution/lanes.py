"""A Numba type for 16 floats that are worked on at once, and the ways to load and store it.

Numba's automatic vectoriser does not keep the sums of a matrix product in registers. An explicit vector
type does, and LLVM fits it to whichever registers the processor has (AVX2, AVX-512, NEON). Values add,
subtract, multiply and divide with each other and with numbers.

These functions exist only inside compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

# Decorators for the parts of a kernel. Without a way in from Python they compile sooner.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
compiled: Any = njit(**_OPTIONS)
inlined: Any = njit(forceinline=True, **_OPTIONS)

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)


Address: TypeAlias = Any
"""A pointer to floats, which integers advance and nothing checks. A null one is false.

Integers would be simpler, but are miscompiled: Numba optimises a function again when it is inlined, and LLVM
may by then have turned an integer address into an offset from null, which it assumes is never read.
"""


class _Lanes(types.Type):
    representation = _VECTOR


class _Address(types.Type):
    representation = _FLOAT.as_pointer()


@register_model(_Lanes)
@register_model(_Address)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes | _Address) -> None:
        super().__init__(manager, kind, kind.representation)


_lanes, _address = _Lanes("Lanes"), _Address("Address")


def _instruction(result: Any, *parameters: types.Type) -> Callable[[Callable], Any]:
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


def _row(builder: Any, address: Any, stride: Any, row: int) -> Any:
    return builder.gep(address, [builder.mul(stride, stride.type(row))])


def _shuffle(builder: Any, left: Any, right: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


def _repeat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), number, _INDEX(0))
    return _shuffle(builder, first, first, [0] * LANES)


repeat = _instruction(_lanes, types.float32)(_repeat)


@_instruction(_address, types.intp)
def at(builder: Any, number: Any) -> Any:
    """Return the address that a tensor's `data_ptr` stands for."""
    return builder.inttoptr(number, _Address.representation)


@_instruction(_lanes, _address)
def load(builder: Any, address: Any) -> Any:
    return builder.load(_pointer(builder, address, _VECTOR), align=4)


@_instruction(_lanes, _address)
def load_repeated(builder: Any, address: Any) -> Any:
    """Load one float into every lane."""
    return _repeat(builder, builder.load(address))


@_instruction(types.UniTuple(_lanes, 4), _address, types.intp)
def load_columns(builder: Any, address: Any, stride: Any) -> Any:
    """Load the first four columns of a matrix whose 16 rows lie `stride` apart."""

    def join(rows: range) -> Any:
        if len(rows) == 1:
            start = _row(builder, address, stride, rows[0])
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


@_instruction(types.void, _address, _lanes)
def store(builder: Any, address: Any, values: Any) -> None:
    builder.store(values, _pointer(builder, address, _VECTOR), align=4)


@_instruction(types.void, _address, types.intp, _lanes)
def add_to_column(builder: Any, address: Any, stride: Any, values: Any) -> None:
    """Add the lanes to 16 floats that lie `stride` apart."""
    for lane in range(LANES):
        cell = _row(builder, address, stride, lane)
        builder.store(builder.fadd(builder.load(cell), builder.extract_element(values, _INDEX(lane))), cell)


@_instruction(types.void, _address)
def prefetch(builder: Any, address: Any) -> None:
    """Start bringing an address into the cache. Any address is allowed."""
    operands = [_pointer(builder, address, ir.IntType(8)), _INDEX(0), _INDEX(2), _INDEX(1)]
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands)


@_instruction(_lanes, _lanes, _lanes, _lanes, _lanes)
def if_less(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Choose `then` in the lanes where `left < right`, and `otherwise` in the rest."""
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


@type_callable(operator.add)
def _type_advance(context: Any) -> Callable:
    return lambda address, steps: _address if address == _address and isinstance(steps, types.Integer) else None


@lower_builtin(operator.add, _Address, types.Integer)
def _advance(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(values[0], [values[1]])


@type_callable(bool)
def _type_truth(context: Any) -> Callable:
    return lambda address: types.boolean if address == _address else None


@lower_builtin(bool, _Address)
def _truth(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.is_not_null(builder, values[0])


def _define_operator(operation: Callable, instruction: str) -> None:
    @type_callable(operation)
    def result_type(context: Any) -> Callable:
        return lambda left, right: _lanes if _lanes in (left, right) else None

    @lower_builtin(operation, _Lanes, _Lanes)
    @lower_builtin(operation, _Lanes, types.Float)
    @lower_builtin(operation, types.Float, _Lanes)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            value if kind == _lanes else _repeat(builder, context.cast(builder, value, kind, types.float32))
            for value, kind in zip(values, signature.args, strict=True)
        ]
        # "contract" lets a product and a sum become one instruction, and changes nothing else.
        return getattr(builder, instruction)(*operands, flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
