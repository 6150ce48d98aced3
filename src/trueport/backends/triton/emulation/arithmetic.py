"""The operations that work on each element alone."""

import json
from collections.abc import Callable

import numpy as np

from trueport.backends.triton.emulation import libdevice
from trueport.backends.triton.emulation.formats import (
    Array,
    Function,
    format_of,
    same,
    saturated,
    unsigned,
)
from trueport.backends.triton.emulation.ttir import Op
from trueport.backends.triton.log import CannotEmulateError


def _signed(array: Array) -> Array:
    return -array.astype(np.int8) if array.dtype == bool else array


def _without_sign(function: Function) -> Function:
    return lambda a, b: function(unsigned(a), unsigned(b)).view(a.dtype)


def _quotient(a: Array, b: Array) -> Array:
    """Towards zero, as in C."""
    return a // b if a.min() >= 0 and b.min() > 0 else (a - np.fmod(a, b)) // b


def _remainder(a: Array, b: Array) -> Array:
    # NumPy divides by a single number several times faster than it takes remainders.
    return a - _quotient(a, b) * b if b.size == 1 else np.fmod(a, b)


FUNCTIONS: dict[str, Function] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": _quotient,
    "arith.remsi": _remainder,
    "arith.divui": _without_sign(np.floor_divide),
    "arith.remui": _without_sign(np.remainder),
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.maxui": _without_sign(np.maximum),
    "arith.minui": _without_sign(np.minimum),
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "arith.shrui": _without_sign(np.right_shift),
    "math.absf": np.abs,
    "math.absi": np.abs,
    "tt.precise_sqrt": np.sqrt,
    "tt.precise_divf": np.divide,
    "tt.approx_divf": libdevice.FLOATS["fast_fdivide"],
    "tt.mulhiui": _without_sign(libdevice.high_product),
    "math.ceil": np.ceil,
    "math.floor": np.floor,
    "math.sqrt": np.sqrt,
    **{
        f"math.{name}": libdevice.FLOATS[name]
        for name in ("cos", "erf", "exp", "exp2", "fma", "log", "log2", "rsqrt", "sin")
    },
}


def _plain(op: Op) -> Function:
    function, result = FUNCTIONS[op.name], format_of(op.results[0].element)
    if result.is_narrow:
        return lambda *operands: result.rounded(function(*operands))
    if result.held.kind == "b" and op.name not in ("arith.andi", "arith.ori", "arith.xori"):
        # One bit wraps, where NumPy's booleans saturate.
        return lambda *operands: function(*map(_signed, operands)) & 1 != 0
    return function


def _constant(op: Op) -> Function:
    result = op.results[0]
    kind = format_of(result.element)
    text = op.attributes["value"].removeprefix("dense<").removesuffix(">")
    if text.startswith('"'):
        array = kind.decode(np.frombuffer(bytes.fromhex(text[3:-1]), kind.bits))
    elif text.startswith("0x"):
        array = kind.decode(np.array([int(text, 16)], np.uint64).astype(kind.bits))
    else:
        array = kind.rounded(np.array(json.loads(text)))
    array = array.reshape(1, *(result.shape if array.size > 1 else [1] * len(result.shape)))
    return lambda: array


def _undefined(op: Op) -> Function:
    result = op.results[0]
    array = format_of(result.element).poison(0).reshape([1] * (1 + len(result.shape)))
    return lambda: array


_ORDERS = np.less, np.less_equal, np.greater, np.greater_equal


def _compare_integers(op: Op) -> Function:
    predicate = op.number("predicate")
    compare = (np.equal, np.not_equal, *_ORDERS, *_ORDERS)[predicate]
    if predicate >= 6:
        return lambda a, b: compare(unsigned(a), unsigned(b))
    if op.operands[0].element == "i1":
        return lambda a, b: compare(_signed(a), _signed(b))
    return compare


def _compare_floats(op: Op) -> Function:
    ordered: list[Function] = [
        lambda a, b: (a < b) & False,
        np.equal,
        np.greater,
        np.greater_equal,
        np.less,
        np.less_equal,
        lambda a, b: (a < b) | (a > b),
        lambda a, b: (a == a) & (b == b),
    ]
    predicate = op.number("predicate")
    if predicate < 8:
        return ordered[predicate]
    # Each predicate that holds for NaN denies one that does not.
    opposite = ordered[(6, 5, 4, 3, 2, 1, 7, 0)[predicate - 8]]
    return lambda a, b: ~opposite(a, b)


def _select(op: Op) -> Function:
    added = (1,) * (len(op.results[0].shape) - len(op.operands[0].shape))
    return lambda condition, a, b: np.where(condition.reshape(condition.shape + added), a, b)


def _clamp(op: Op) -> Function:
    least, most = (np.minimum, np.maximum) if op.number("propagateNan") else (np.fmin, np.fmax)
    return lambda x, low, high: least(most(x, low), high)


def _convert(read: Callable[[Array], Array]) -> Callable[[Op], Function]:
    def build(op: Op) -> Function:
        result = format_of(op.results[0].element)
        if result.held.kind == "b":
            return lambda x: x & 1 != 0
        if op.attributes.get("rounding") == "0":
            return result.towards_zero
        return lambda x: result.rounded(read(x))

    return build


def _to_integer(op: Op) -> Function:
    held = format_of(op.results[0].element).held
    if held.kind == "b":
        return lambda x: abs(x) >= 1
    # Bytes are converted through 16 bits, and then wrap.
    through = np.dtype(f"{'u' if op.name == 'arith.fptoui' else 'i'}{max(held.itemsize, 2)}")
    return lambda x: saturated(x, through).astype(held, copy=False)


def _bitcast(op: Op) -> Function:
    source, result = format_of(op.operands[0].element), format_of(op.results[0].element)
    return lambda x: result.decode(source.encode(x))


def _advance(op: Op) -> Function:
    width = np.array(format_of(op.results[0].pointee).bits.itemsize)

    def advance(pointer: Array, offset: Array) -> Array:
        distance = offset.astype(np.int64)
        distance *= width
        if pointer.size == 1 or pointer.shape == distance.shape:
            distance += pointer
            return distance
        return pointer + distance

    return advance


def _external(op: Op) -> Function:
    function, result = libdevice.named(op.text("symbol")), format_of(op.results[0].element)
    return lambda *operands: result.rounded(function(*operands))


def _assembly(op: Op) -> Function:
    code = op.text("asm_string")
    function = libdevice.instruction(code, len(op.operands))
    is_fp32 = all(each.element == "f32" for each in (*op.operands, *op.results))
    if not function or not is_fp32 or len(op.results) != 1 or op.number("packed_element") != 1:
        raise CannotEmulateError(f"the inline assembly `{' '.join(code.split())[:60]}`")
    return function


BUILDERS: dict[str, Callable[[Op], Function]] = dict.fromkeys(FUNCTIONS, _plain) | {
    "arith.constant": _constant,
    "ub.poison": _undefined,
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    "arith.select": _select,
    "tt.clampf": _clamp,
    "arith.extsi": _convert(_signed),
    "arith.extui": _convert(unsigned),
    "arith.trunci": _convert(same),
    "arith.sitofp": _convert(_signed),
    "arith.uitofp": _convert(unsigned),
    "arith.extf": lambda op: _convert(same)(op) if op.results[0].element == "f64" else same,
    "arith.truncf": _convert(same),
    "tt.fp_to_fp": _convert(same),
    "arith.fptosi": _to_integer,
    "arith.fptoui": _to_integer,
    "arith.bitcast": _bitcast,
    "tt.bitcast": _bitcast,
    "tt.addptr": _advance,
    "tt.extern_elementwise": _external,
    "tt.elementwise_inline_asm": _assembly,
}
