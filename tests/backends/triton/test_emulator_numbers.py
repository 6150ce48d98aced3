"""What the emulator computes, against torch or the documented meaning."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch

pytest.importorskip("triton")

import triton
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice

from trueport.backends.triton.emulation import libdevice as stand_ins
from trueport.backends.triton.launching import emulating


@pytest.fixture(autouse=True)
def _with_no_faults():
    torch.manual_seed(0)
    with emulating() as log:
        yield
    assert log.faults == []


def same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


@triton.jit
def apply(x, y, out, F: tl.constexpr, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    tl.store(out + at, F(tl.load(x + at), tl.load(y + at)))


def applied(function, x, y=None, dtype=None):
    """To each row, by one program."""
    out = torch.empty_like(x, dtype=dtype)
    apply[(x.numel() // x.shape[-1],)](x, x if y is None else y, out, function, x.shape[-1])
    return out


@triton.jit
def first(x, y):
    return x


@triton.jit
def chain(x, y):
    return tl.where(x < y, (x + y) * x, x - y)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_each_step_is_rounded_to_its_type(dtype):
    x, y = torch.randn(2, 4, 256, dtype=dtype)
    same(applied(chain, x, y), torch.where(x < y, (x + y) * x, x - y))


NARROW = [torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2]


@pytest.mark.parametrize("dtype", NARROW)
def test_every_narrow_value_widens_and_every_tie_rounds_to_even(dtype):
    bits = torch.arange(256**dtype.itemsize).to(torch.int8 if dtype.itemsize == 1 else torch.int16)
    values = bits.view(dtype).reshape(-1, 256)
    same(applied(first, values, dtype=torch.float32), values.float())

    finite = values.float().nan_to_num(0, 0, 0).flatten().sort().values
    ties = finite / 2 + finite.roll(1) / 2
    x = torch.cat([ties, ties.nextafter(ties * 2), ties.nextafter(ties * 0)]).reshape(-1, 256)
    x[0, 0] = math.nan
    same(applied(first, x, dtype=dtype).float(), x.to(dtype).float())


def test_fp8_saturates_and_bf16_overflows():
    x = torch.tensor([1e6, -math.inf, 465.0, 3.4e38])
    assert applied(first, x, dtype=torch.float8_e4m3fn).tolist() == [448, -448, 448, 448]
    assert applied(first, x, dtype=torch.bfloat16)[3] == math.inf


@triton.jit
def chopped(x, y):
    return x.to(tl.bfloat16, fp_downcast_rounding="rtz")


def test_rounding_towards_zero():
    x = torch.randn(256)
    same(applied(chopped, x), (x.view(torch.int32) & -65536).view(torch.float32))


def test_floats_become_integers_as_on_a_gpu():
    x = torch.tensor([-1.9, 3e9, -math.inf, math.nan])
    assert applied(first, x, dtype=torch.int32).tolist() == [-1, 2**31 - 1, -(2**31), 0]


@triton.jit
def divided(x, y):
    return x // y * 1000 + x % y + (x >> 1) + tl.maximum(x, y)


def test_integers_divide_towards_zero_and_keep_their_sign():
    x, y = torch.tensor([[-7, 7, -7, 7], [2, -2, -2, 2]], dtype=torch.int32)
    quotient = x.div(y, rounding_mode="trunc")
    same(applied(divided, x, y), quotient * 1000 + x.fmod(y) + (x >> 1) + x.maximum(y))
    big = torch.tensor([2**32 - 1, 2**31], dtype=torch.uint32)
    expected = [(x + 1000 + x // 2) % 2**32 for x in big.tolist()]
    assert applied(divided, big).tolist() == expected


@triton.jit
def largest(x, y):
    return tl.maximum(x, y)


@triton.jit
def largest_or_nan(x, y):
    return tl.clamp(tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL), -9, 9, tl.PropagateNan.ALL)


@triton.jit
def unequal(x, y):
    return x != y


def test_nan_is_dropped_unless_asked_for():
    x, y = torch.tensor([[math.nan, 1], [2, 1]])
    same(applied(largest, x, y), x.fmax(y))
    same(applied(largest_or_nan, x, y), x.maximum(y))
    same(applied(unequal, x, y, torch.bool), x != y)


@triton.jit
def dot(a, b, out, PRECISION: tl.constexpr):
    at = tl.program_id(0) * 1024 + tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    product = tl.dot(tl.load(a + at), tl.trans(tl.load(b + at)), input_precision=PRECISION)
    tl.store(out + at, product)


@pytest.mark.parametrize("precision", [None, "ieee", "tf32x3"])
def test_dot_reads_ten_bits_by_default(precision):
    a, out = torch.full((32, 32), 1 + 2**-10 + 2**-11 + 2**-12), torch.empty(32, 32)
    dot[(1,)](a, torch.eye(32), out, precision)
    same(out, a if precision else torch.full_like(a, 1 + 2**-10))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.int8])
def test_dot_of_narrow_operands(dtype):
    a, b = (torch.randn(2, 3, 32, 32) * 30).to(dtype)
    out = torch.empty(3, 32, 32)
    dot[(3,)](a, b, out, None)
    torch.testing.assert_close(out, a.float() @ b.float().mT, rtol=1e-5, atol=1e-2)


@triton.jit
def scaled_dot(a, b, scales, out):
    i, j = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    pairs = tl.load(a + i * 16 + tl.arange(0, 16)[None, :])
    product = tl.dot_scaled(
        pairs, tl.load(scales + i), "e2m1", tl.load(b + i * 32 + j), None, "bf16"
    )
    tl.store(out + i * 32 + j, product)


def test_scaled_dot_unpacks_fp4():
    a, out = torch.full((32, 16), 0xB7, dtype=torch.uint8), torch.empty(32, 32)
    scales = torch.arange(120, 152, dtype=torch.uint8)
    scaled_dot[(1,)](a, torch.eye(32, dtype=torch.bfloat16), scales, out)
    same(out, torch.tensor([6, -1.5]).repeat(16) * 2.0 ** torch.arange(-7, 25)[:, None])


@triton.jit
def welford(mean, m2, count, other_mean, other_m2, other_count):
    delta, total = other_mean - mean, count + other_count
    share = other_count / total
    return mean + delta * share, m2 + other_m2 + delta * delta * count * share, total


@triton.jit
def variance(x, y):
    _, m2, count = tl.reduce((x, x * 0, x * 0 + 1), 0, welford)
    return m2 / count


@triton.jit
def recur(a, b, c, d):
    return a * c, b * c + d


@triton.jit
def recurrence(x, y):
    return tl.associative_scan((x, y), 0, recur, reverse=True)[1]


@triton.jit
def larger_by_size(a, b):
    if tl.abs(a) > tl.abs(b):
        return a
    return b


@triton.jit
def by_branching(x, y):
    return tl.reduce(x, 0, larger_by_size) + tl.map_elementwise(larger_by_size, x, y)


@triton.jit
def places(x, y):
    return tl.argmax(x, 0) * 100 + tl.argmin(tl.floor(y), 0) + tl.cumsum((x > 0).to(tl.int32), 0)


@triton.jit
def by_columns(x, y):
    square = x.reshape(8, 8)
    return (square - tl.sum(square, 0)[None, :] + tl.cumprod(square, 0)).reshape(64)


def test_reductions_and_scans():
    x, y = torch.randn(2, 5, 64)
    close = torch.testing.assert_close
    close(applied(variance, x), x.var(1, correction=0, keepdim=True).expand_as(x))
    states = [torch.zeros(5)]
    for at in reversed(range(64)):
        states.insert(0, states[0] * x[:, at] + y[:, at])
    close(applied(recurrence, x, y), torch.stack(states[:-1], 1))
    extreme = x.gather(1, x.abs().argmax(1, keepdim=True))
    same(applied(by_branching, x, y), extreme + torch.where(x.abs() > y.abs(), x, y))
    expected = (x.argmax(1) * 100 + y.floor().argmin(1))[:, None] + (x > 0).cumsum(1)
    same(applied(places, x, y, torch.int64), expected)
    square = x.reshape(5, 8, 8)
    close(applied(by_columns, x), (square - square.sum(1, True) + square.cumprod(1)).flatten(1))


@triton.jit
def rearranged(x, y):
    even, odd = tl.split(tl.sort(x).reshape(8, 2))
    return tl.gather(tl.join(odd, even).reshape(16), y, 0) * 100 + tl.histogram(y, 16, mask=x > 3)


def test_sort_split_join_gather_and_histogram():
    x, y = torch.randint(16, (2, 3, 16), dtype=torch.int32)
    swapped = x.sort().values.reshape(3, 8, 2).flip(2).flatten(1)
    counts = torch.zeros_like(x).scatter_add(1, y.long(), (x > 3).int())
    same(applied(rearranged, x, y), swapped.gather(1, y.long()) * 100 + counts)


@triton.jit
def philox(x, y):
    return tl.randint(0, x)


def test_philox_gives_its_published_value():
    assert applied(philox, torch.zeros(2, dtype=torch.int32), dtype=torch.uint32)[0] == 0x6627E8D5


@triton.jit
def external(x, y):
    code: tl.constexpr = "ex2.approx.ftz.f32 $0, $1;"
    power = tl.inline_asm_elementwise(code, "=r,r", [x], tl.float32, True, 1)
    return libdevice.tanh(x) + cuda_libdevice.atan2(x, y) + libdevice.isnan(x) + tl.erf(y) + power


def test_libdevice_and_assembly_in_a_kernel():
    x, y = torch.randn(2, 64)
    torch.testing.assert_close(applied(external, x, y), x.tanh() + x.atan2(y) + y.erf() + x.exp2())


def test_every_function_of_libdevice_has_a_stand_in():
    symbols = set(re.findall(r'"(__nv_\w+)"', Path(cuda_libdevice.__file__).read_text()))
    for symbol in symbols - {"__nv_jn", "__nv_jnf", "__nv_yn", "__nv_ynf", "__nv_rcp64h"}:
        stand_ins.named(symbol)


def _torch(name):
    return lambda *x: getattr(torch.special, name)(*torch.tensor(x, dtype=torch.float64)).item()


_AS_IN_MATH = """acos asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc exp
expm1 fabs floor fmod hypot isinf isnan lgamma log log10 log1p log2 pow remainder sin sinh sqrt tan
tanh trunc"""
MEANINGS = {
    **{name: getattr(math, name) for name in _AS_IN_MATH.split()},
    **{name: _torch(f"bessel_{name}") for name in ("j0", "j1", "y0", "y1")},
    "acosh": math.acosh,
    "cbrt": lambda x: math.copysign(abs(x) ** (1 / 3), x),
    "cospi": lambda x: math.cos(math.pi * x),
    "cyl_bessel_i0": _torch("i0"),
    "cyl_bessel_i1": _torch("i1"),
    "erfcinv": lambda x: _torch("erfinv")(1 - x),
    "erfcx": lambda x: math.exp(x * x) * math.erfc(x),
    "erfinv": _torch("erfinv"),
    "exp2": lambda x: 2**x,
    "exp10": lambda x: 10**x,
    "fdim": lambda x, y: max(x - y, 0),
    "finite": math.isfinite,
    "fma": lambda x, y, z: x * y + z,
    "ilogb": lambda x: math.floor(math.log2(abs(x))),
    "llrint": round,
    "llround": lambda x: math.copysign(math.floor(abs(x) + 0.5), x),
    "logb": lambda x: math.floor(math.log2(abs(x))),
    "nearbyint": round,
    "norm3d": math.hypot,
    "norm4d": math.hypot,
    "normcdf": _torch("ndtr"),
    "normcdfinv": _torch("ndtri"),
    "rcbrt": lambda x: math.copysign(abs(x) ** (-1 / 3), x),
    "rhypot": lambda *x: 1 / math.hypot(*x),
    "rint": round,
    "rnorm3d": lambda *x: 1 / math.hypot(*x),
    "rnorm4d": lambda *x: 1 / math.hypot(*x),
    "round": lambda x: math.copysign(math.floor(abs(x) + 0.5), x),
    "rsqrt": lambda x: 1 / math.sqrt(x),
    "saturate": lambda x: min(max(x, 0), 1),
    "signbit": lambda x: x < 0,
    "sinpi": lambda x: math.sin(math.pi * x),
    "tgamma": math.gamma,
}


def test_libdevice_functions_of_floats():
    for name, meaning in MEANINGS.items():
        count = 2 if re.search("atan2|copysign|fdim|fmod|hypot|pow|remainder", name) else 1
        count = 3 if name.endswith(("fma", "3d")) else 4 if name.endswith("4d") else count
        for x in (-2.5, -0.375, 0.25, 0.5, 0.875, 1.5, 2.5, 7.25):
            operands = (x, 1.75, -0.5, 3.0)[:count]
            try:
                expected = meaning(*operands)
            except ValueError:
                expected = math.nan
            with np.errstate(all="ignore"):
                (got,) = stand_ins.named(f"__nv_{name}f")(*np.float32(operands)[:, None])
            assert float(got) == pytest.approx(float(expected), 1e-6, 1e-7, nan_ok=True), (name, x)


f4, i4, i8 = np.float32, np.int32, np.int64


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("brev", [i4(6)], 0x60000000),
        ("byte_perm", [i4(0x33221100), i4(0x77665544), i4(0x1740)], 0x11774400),
        ("clz", [i4(-1)], 0),
        ("clzll", [i8(1)], 63),
        ("double2float_rd", [np.float64(1 - 2**-40)], 1 - 2**-24),
        ("fadd_ru", [f4(1), f4(2**-30)], 1 + 2**-23),
        ("fast_expf", [f4(0)], 1),
        ("fast_fdividef", [f4(2.0**127), f4(2.0**127)], 0),
        ("ffs", [i4(-8)], 4),
        ("float2int_rd", [f4(-1.5)], -2),
        ("float2int_rn", [f4(2.5)], 2),
        ("float2uint_rz", [f4(-3)], 0),
        ("float_as_int", [f4(1)], 0x3F800000),
        ("fmaf_rz", [f4(1), f4(-1), f4(2**-30)], -1 + 2**-24),
        ("hadd", [i4(2**31 - 1), i4(2**31 - 2)], 2**31 - 2),
        ("hiloint2double", [i4(0x3FF00000), i4(1)], 1 + 2**-52),
        ("int2float_rz", [i4(2**24 + 3)], 2**24 + 2),
        ("ldexpf", [f4(3), i4(-1)], 1.5),
        ("mul24", [i4(0x1FFFFFF), i4(5)], -5),
        ("mulhi", [i4(-1), i4(5)], -1),
        ("nextafterf", [f4(1), f4(2)], 1 + 2**-23),
        ("popc", [i4(-1)], 32),
        ("powif", [f4(-2), i4(-3)], -0.125),
        ("sad", [i4(-3), i4(4), i4(10)], 17),
        ("uint2float_rn", [i4(-1)], 2**32),
        ("umul64hi", [i8(-1), i8(5)], 4),
        ("urhadd", [i4(-1), i4(0)], 2**31),
    ],
)
def test_libdevice_functions_of_bits_and_roundings(name, operands, expected):
    with np.errstate(all="ignore"):
        got = stand_ins.named(f"__nv_{name}")(*(np.array([each]) for each in operands))
    assert got.tolist() == [expected]
