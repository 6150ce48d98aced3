"""Each operator between two products, and random graphs of them."""

import re

import numpy as np
import pytest
from half_support import WEIGHTS, X, floats, halved, normal, rows
from hypothesis import given, settings
from hypothesis import strategies as st

CONSTANTS = WEIGHTS | {
    **floats(two=2, half=0.5, zero=0, vector=normal(16), positive=np.abs(normal(16)) + 0.5),
    **floats(kernel=normal(4, 4, 1), four=normal(4)),
    "last": np.array([-1]),
    "one": np.array(1),
    "sixteen": np.array([16]),
    "order": np.arange(16)[::-1],
    "cube": np.array([0, 4, 4]),
    "flat": np.array([0, -1]),
}


def in_cube(step):
    return f"c = Reshape(a, cube)  d = {step}  b = Reshape(d, flat)"


def reduced(kind):
    return f"c = {kind}(a, last)  b = Add(a, c)"


# From a to b. These work alike at any scale.
SCALABLE = [
    *(f"b = {each}(a)" for each in ("Relu", "LeakyRelu", "Abs", "Neg", "Identity", "Dropout")),
    *(f"b = {each}(a, a)" for each in ("Add", "Mul", "Sum", "Mean")),
    *(f"c = MatMul(a, v)  b = {each}(a, c)" for each in ("Sub", "Max", "Min", "Mul")),
    *(reduced(f"Reduce{each}") for each in ("Mean", "Sum", "Max", "Min", "L1", "L2", "SumSquare")),
    "b = Gemm<alpha = 0.5, beta = 2.0, transB = 1>(a, v, vector)",
    "b = Div(a, positive)",
    "b = PRelu(a, vector)",
    "b = Pow(a, two)",
    "c = Abs(a)  b = Sqrt(c)",
    "b = Clip(a, zero)",
    "b = CumSum(a, one)",
    "b = Gather<axis = 1>(a, order)",
    "b = Add(a, half)",
    "c, d = Split<axis = 1, num_outputs = 2>(a)  b = Concat<axis = 1>(d, c)",
    "b, c = TopK(a, sixteen)",
    "c = Greater(a, zero)  b = Where(c, a, zero)",
    "c = Shape(a)  d = ConstantOfShape<value = float[1] {3}>(c)  b = Add(a, d)",
    "c = CastLike(order, a)  b = Mul(a, c)",
    "c = Cast<to = 11>(a)  d = Neg(c)  b = Cast<to = 1>(d)",
    "b = LayerNormalization(a, positive, vector)",
    "b = LpNormalization(a)",
    'b = Einsum<equation = "ij,jk->ik">(a, v)',
    in_cube("Conv(c, kernel, four)"),
    in_cube("ConvTranspose(c, kernel)"),
    in_cube("InstanceNormalization(c, four, four)"),
    in_cube("AveragePool<kernel_shape = [1]>(c)"),
    in_cube("Trilu(c)"),
    "b = BatchNormalization(a, vector, vector, vector, positive)",
]
CURVES = [
    *(f"b = {each}(a)" for each in ("Sigmoid", "Tanh", "Erf", "Softmax", "LogSoftmax", "Exp")),
    *(f"b = {each}(a)" for each in ("Softplus", "Softsign", "Elu", "Selu", "Celu", "HardSwish")),
    *(f"b = {each}(a)" for each in ("HardSigmoid", "Mish", "Sin", "Cos", "Atan", "Sinh", "Gelu")),
    "c = Abs(a)  d = Add(c, half)  b = Log(d)",
    "c = Abs(a)  d = Add(c, half)  b = Reciprocal(d)",
    "b = Pow(two, a)",
    reduced("ReduceLogSumExp"),
]


def between(steps):
    return rows(f"a = MatMul(x, u)  {steps}  y = MatMul(b, v)")


@pytest.mark.parametrize("step", SCALABLE)
def test_on_values_that_overflow(tmp_path, step):
    weights = CONSTANTS | {"u": 1e5 * WEIGHTS["u"]}
    result = halved(tmp_path, between(step), weights, X, opset=20, batch=16)
    assert result.error() < 3e-3
    assert result.measure("narrow_share") == 1


@pytest.mark.parametrize("step", CURVES)
def test_curves(tmp_path, step):
    result = halved(tmp_path, between(step), CONSTANTS, X, opset=20, batch=16)
    assert result.error() < 5e-3
    assert result.measure("narrow_share") == 1


def chained(steps):
    """Each step reads the last one's result. Some add their input again, as a residual does."""
    lines = []
    for at, (step, is_residual) in enumerate(steps):
        own = step + ("  e = Add(a, b)" if is_residual else "  e = Identity(b)")
        lines.append(re.sub(r"\b[a-e]\b", lambda m, at=at: f"{m[0]}{at}", own))
        lines.append(f"a{at + 1} = Identity(e{at})")
    return rows(f"a0 = MatMul(x, u)  {'  '.join(lines)}  y = MatMul(a{len(steps)}, v)")


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(SCALABLE), st.booleans()), min_size=2, max_size=5),
    st.sampled_from([1e-6, 1e-3, 1, 300, 1e5]),
)
def test_random_graphs(tmp_path_factory, steps, scale):
    weights = CONSTANTS | floats(u=scale * WEIGHTS["u"])
    folder = tmp_path_factory.mktemp("random")
    result = halved(folder, chained(steps), weights, np.tile(X, (2, 1)), opset=20, batch=4)
    # The report may own to a loss, but never hides one.
    assert result.error() < 3e-2 if result.found("target-met") else result.error() < np.inf
