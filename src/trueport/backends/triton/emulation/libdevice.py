"""NVIDIA's library of functions, and the few instructions that kernels write as inline assembly."""

import math
import re
from functools import reduce
from typing import Any

import numpy as np
import torch

from trueport.backends.triton.emulation.formats import Array, Function, same, saturated, unsigned
from trueport.backends.triton.log import CannotEmulateError


def _special(name: str) -> Function:
    function = getattr(torch.special, name)
    return lambda x: function(torch.from_numpy(x.copy())).numpy()


def _wide(function: Function) -> Function:
    """Computed in fp64, so that its own steps add no error."""
    return lambda x, *rest: function(*(a.astype(np.float64) for a in (x, *rest))).astype(x.dtype)


def _each(function: Function) -> Function:
    """For rare functions of integers, which are easiest to say of Python's own."""

    def mapped(*operands: Array) -> Array:
        result = np.frompyfunc(function, len(operands), 1)(*(a.astype(object) for a in operands))
        return np.asarray(result % 2**64).astype(np.uint64)

    return mapped


def _norm(*sides: Array) -> Array:
    return reduce(np.hypot, sides)


def _round(x: Array) -> Any:
    """A tie goes away from zero."""
    cut = np.trunc(x)
    return np.where(abs(x - cut) >= 0.5, cut + np.sign(x), cut)


def _sinpi(x: Array) -> Any:
    nearest = np.rint(x)
    return np.sin(np.pi * (x - nearest)) * (1 - 2 * (nearest % 2))


def _gamma(x: Array) -> Any:
    sign = np.where(x > 0, 1, np.where(x == np.floor(x), np.nan, np.sign(_sinpi(x))))
    return np.where(x == 0, 1 / x, sign * np.exp(_special("gammaln")(x)))


def _ieee_remainder(x: Array, y: Array) -> Any:
    rest = np.fmod(x, 2 * y)
    return np.where(np.isinf(y), rest, rest - np.rint(rest / y) * y)


def _logb(x: Array) -> Any:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(abs(x)))


def _fast_divide(x: Array, y: Array) -> Any:
    return x / np.where(abs(y) > 2.0**126, y * np.inf, y)


def high_product(a: Array, b: Array) -> Any:
    """The upper half of the product, which has the operands' sign."""
    if a.itemsize == 8:
        return _each(lambda x, y: x * y >> 64)(a, b)
    return (np.multiply(a, b, dtype=f"{a.dtype.kind}8") >> 8 * a.itemsize).astype(a.dtype)


_AS_IN_NUMPY = "cbrt ceil copysign cos cosh exp exp2 expm1 fabs floor fmod hypot isinf isnan ldexp \
log log10 log1p log2 nextafter rint signbit sin sinh sqrt tan tanh trunc"
_AS_IN_TORCH = {
    **{name: name for name in ("erf", "erfc", "erfcx", "erfinv")},
    **{name: f"bessel_{name}" for name in ("j0", "j1", "y0", "y1")},
    "cyl_bessel_i0": "i0",
    "cyl_bessel_i1": "i1",
    "lgamma": "gammaln",
    "normcdfinv": "ndtri",
}

# By the name for fp64. The name for fp32 ends in f.
FLOATS: dict[str, Function] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{name: _wide(_special(theirs)) for name, theirs in _AS_IN_TORCH.items()},
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("cos", "cosh", "sin", "sinh", "tan", "tan2", "tanh")
    },
    "cospi": _wide(lambda x: _sinpi(0.5 - np.fmod(abs(x), 2))),
    "erf": _special("erf"),
    "erfcinv": _wide(lambda x: -_special("ndtri")(x / 2) / math.sqrt(2)),
    "exp10": _wide(lambda x: 10**x),
    "fast_fdivide": _fast_divide,
    "fdim": lambda x, y: np.where(x <= y, 0, x - y),
    "finite": np.isfinite,
    "fma": _wide(lambda x, y, z: x * y + z),
    "ilogb": lambda x: saturated(np.where(np.isnan(x), -np.inf, _logb(x)), np.dtype("i4")),
    "isfinite": np.isfinite,
    "llrint": lambda x: saturated(np.rint(x), np.dtype("i8")),
    "llround": lambda x: saturated(_round(x), np.dtype("i8")),
    "logb": _logb,
    "nearbyint": np.rint,
    "norm3d": _wide(_norm),
    "norm4d": _wide(_norm),
    "normcdf": _wide(lambda x: _special("erfc")(-x / math.sqrt(2)) / 2),
    "pow": np.power,
    "powi": _wide(np.power),
    "rcbrt": _wide(lambda x: 1 / np.cbrt(x)),
    "remainder": _wide(_ieee_remainder),
    "rhypot": _wide(lambda *sides: 1 / _norm(*sides)),
    "rnorm3d": _wide(lambda *sides: 1 / _norm(*sides)),
    "rnorm4d": _wide(lambda *sides: 1 / _norm(*sides)),
    "round": _round,
    "rsqrt": _wide(lambda x: 1 / np.sqrt(x)),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "scalbn": np.ldexp,
    "sinpi": _wide(_sinpi),
    "tgamma": _wide(_gamma),
}


def _permuted(x: int, y: int, selector: int) -> int:
    pool = y << 32 | x
    return sum((pool >> 8 * (selector >> 4 * at & 7) & 255) << 8 * at for at in range(4))


def _on_bits(function: Function) -> Function:
    return lambda *operands: function(*map(unsigned, operands))


_SIGNED: dict[str, Function] = {
    "hadd": lambda x, y: (x >> 1) + (y >> 1) + (x & y & 1),
    "rhadd": lambda x, y: (x >> 1) + (y >> 1) + ((x | y) & 1),
    "mul24": lambda x, y: (x << 8 >> 8) * (y << 8 >> 8),
    "mulhi": high_product,
    "mul64hi": high_product,
    "sad": lambda x, y, z: np.maximum(x, y) - np.minimum(x, y) + z,
}
_INTEGERS: dict[str, Function] = {
    **_SIGNED,
    **{f"u{name}": _on_bits(function) for name, function in _SIGNED.items()},
    "abs": np.abs,
    "llabs": np.abs,
    "brev": _on_bits(_each(lambda x: int(f"{x:032b}"[::-1], 2))),
    "brevll": _on_bits(_each(lambda x: int(f"{x:064b}"[::-1], 2))),
    "byte_perm": _on_bits(_each(_permuted)),
    "clz": _on_bits(_each(lambda x: 32 - x.bit_length())),
    "clzll": _on_bits(_each(lambda x: 64 - x.bit_length())),
    **dict.fromkeys(("ffs", "ffsll"), _each(lambda x: (x & -x).bit_length())),
    **dict.fromkeys(("popc", "popcll"), _on_bits(_each(int.bit_count))),
    **dict.fromkeys(("float_as_int", "float_as_uint"), lambda x: x.view("i4")),
    **dict.fromkeys(("int_as_float", "uint_as_float"), lambda x: x.view("f4")),
    "double_as_longlong": lambda x: x.view("i8"),
    "longlong_as_double": lambda x: x.view("f8"),
    "double2hiint": lambda x: x.view("i8") >> 32,
    "double2loint": lambda x: x.view("i8"),
    "hiloint2double": lambda high, low: (high.astype("i8") << 32 | unsigned(low)).view("f8"),
}

# Those whose name ends in a way of rounding.
_EXACT: dict[str, Function] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "fma": lambda x, y, z: x * y + z,
}
_C_TYPES = {"float": "f4", "double": "f8", "int": "i4", "uint": "u4", "ll": "i8", "ull": "u8"}
_TO_INTEGER: dict[str, Function] = {"n": np.rint, "z": np.trunc, "d": np.floor, "u": np.ceil}


def _directed(exact: Array, dtype: np.dtype[Any], way: str) -> Any:
    nearest = exact.astype(dtype)
    if way == "n":
        return nearest
    is_off = {"z": abs(nearest) > abs(exact), "d": nearest > exact, "u": nearest < exact}[way]
    goal = dtype.type({"z": 0, "d": -np.inf, "u": np.inf}[way])
    return np.where(is_off, np.nextafter(nearest, goal), nearest)


def _with_rounding(name: str, way: str) -> Function | None:
    source, _, target = name.partition("2")
    if source in _C_TYPES and target in _C_TYPES:
        read, dtype = np.dtype(_C_TYPES[source]), np.dtype(_C_TYPES[target])
        if dtype.kind == "f":
            return lambda x: _directed(x.view(read).astype(np.longdouble), dtype, way)
        return lambda x: saturated(_TO_INTEGER[way](x), dtype)
    if function := _EXACT.get("fma" if name.startswith("fma") else name[1:]):

        def rounded(*operands: Array) -> Any:
            dtype = operands[0].dtype
            wider = np.float64 if dtype == np.float32 else np.longdouble
            return _directed(function(*(each.astype(wider) for each in operands)), dtype, way)

        return rounded
    return None


def named(symbol: str) -> Function:
    name = symbol.removeprefix("__nv_")
    found = _INTEGERS.get(name)
    if rounding := re.fullmatch(r"(\w+)_r([nzdu])", name):
        found = _with_rounding(*rounding.groups())
    for each in (name, name.removeprefix("fast_")):
        found = found or FLOATS.get(each) or FLOATS.get(re.sub("[fd]$", "", each))
    if not found:
        raise CannotEmulateError(f"the external function {symbol}")
    return found


_INSTRUCTIONS: dict[str, Function] = {
    **_EXACT,
    **{name: FLOATS[name] for name in ("cos", "fma", "sin", "tanh")},
    "abs": np.abs,
    "ex2": np.exp2,
    "lg2": np.log2,
    "max": np.fmax,
    "min": np.fmin,
    "mov": same,
    "neg": np.negative,
}


def instruction(code: str, operands: int) -> Function | None:
    """A single instruction on fp32, which takes the operands in their order."""
    registers = r"\s*,\s*".join(rf"\${index}" for index in range(operands + 1))
    found = re.fullmatch(
        rf"(\w+)(?:\.(?:approx|full|ftz|rn))*\.f32\s+{registers}", code.strip("{}; \t\n")
    )
    return _INSTRUCTIONS.get(found[1]) if found else None
