"""Raw pointers and SIMD vectors for numba, which has neither. LLVM maps the vectors to the machine's registers.

A `load` always reads LANES numbers, so every array that is loaded from ends in PADDING spare ones.
"""

from typing import Any

from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils, codegen
from numba.extending import models, register_model

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES  # type: ignore[attr-defined]
# Two registers wide, so that a tile of four columns keeps eight multiply-adds in flight.
LANES = 16 if "+avx512f" in _FEATURES else 8
PADDING = 16

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)
_ALIGNMENT = _INDEX(8)


class _Lanes(types.Type):
    """The numba type of LANES doubles."""


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = _Lanes("Lanes")
# Typed loosely, because callers do not pass the typing context that each definition takes first.
intrinsic: Any = extending.intrinsic


def _broadcast(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    single = builder.insert_element(ir.VectorType(value.type, LANES)(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INDEX, LANES)(None))


def _mask(builder: Any, count: Any) -> Any:
    counts = _broadcast(builder, builder.trunc(count, _INDEX))
    return builder.icmp_signed("<", counts.type(list(range(LANES))), counts)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _vector_at(builder: Any, start: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(start, [offset]), _VECTOR.as_pointer())


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The address of a contiguous array. Indexing it skips the test for negative indices."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def shift(_: Any, start: Any, offset: Any) -> Any:
    """The address of start[offset]."""
    return start(start, types.int64), lambda _, builder, __, given: builder.gep(given[0], [given[1]])


@intrinsic
def as_vectors(_: Any, start: Any) -> Any:
    """The first address from `start` on that is aligned for whole vectors, as a pointer to vectors."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.ptrtoint(arguments[0], ir.IntType(64))
        aligned = builder.and_(builder.add(address, address.type(8 * LANES - 1)), address.type(-8 * LANES))
        return builder.inttoptr(aligned, _VECTOR.as_pointer())

    return types.CPointer(_lanes)(start), generate


@intrinsic
def zeros(_: Any) -> Any:
    """A vector of zeros."""
    return _lanes(), lambda *_: _VECTOR(None)


@intrinsic
def load(_: Any, start: Any, offset: Any) -> Any:
    """The vector start[offset : offset + LANES]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_vector_at(builder, *arguments), align=8)

    return _lanes(start, types.int64), generate


@intrinsic
def load_first(_: Any, start: Any, offset: Any, count: Any) -> Any:
    """Like `load`, but it reads at most `count` numbers and the other lanes are zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, mask = _vector_at(builder, *arguments[:2]), _mask(builder, arguments[2])
        return _call(builder, f"llvm.masked.load.v{LANES}f64.p0", _VECTOR, address, _ALIGNMENT, mask, _VECTOR(None))

    return _lanes(start, types.int64, types.int64), generate


@intrinsic
def store_first(_: Any, start: Any, offset: Any, count: Any, vector: Any) -> Any:
    """Write at most `count` lanes of the vector to start[offset:]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, mask = _vector_at(builder, *arguments[:2]), _mask(builder, arguments[2])
        _call(builder, f"llvm.masked.store.v{LANES}f64.p0", ir.VoidType(), arguments[3], address, _ALIGNMENT, mask)

    return types.void(start, types.int64, types.int64, _lanes), generate


@intrinsic
def minus_product(_: Any, total: Any, factor: Any, number: Any) -> Any:
    """total - factor * number, fused where the machine can. `total` and `factor` are both vectors or both numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        minuend, left, right = arguments
        name, right = (f"v{LANES}f64", _broadcast(builder, right)) if total == _lanes else ("f64", right)
        return _call(builder, f"llvm.fmuladd.{name}", minuend.type, builder.fneg(left), right, minuend)

    return total(total, total, types.float64), generate


@intrinsic
def times(_: Any, factor: Any, number: Any) -> Any:
    """A vector, or a number, times a number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(arguments[0], _broadcast(builder, arguments[1]) if factor == _lanes else arguments[1])

    return factor(factor, types.float64), generate


@intrinsic
def plus(_: Any, left: Any, right: Any) -> Any:
    """The sum of two vectors."""
    return _lanes(_lanes, _lanes), lambda _, builder, __, given: builder.fadd(*given)


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """The number of set bits in a 64-bit word."""
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(given[0])


@intrinsic
def scratch(_: Any) -> Any:
    """Room for four vectors on the stack of the calling function."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once(builder, _VECTOR, size=4), ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(), generate
