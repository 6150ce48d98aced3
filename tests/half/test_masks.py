"""Huge numbers that only switch places off, and those that look like them."""

import numpy as np
import pytest
from half_support import LEAST, WEIGHTS, X, evaluated, floats, halved, normal, rows

TOKENS = normal(16, 6, 16)
KEEP = (np.arange(6) < np.arange(16)[:, None] % 5 + 2)[:, None].astype(np.float32)
CAUSAL = np.tril(np.ones((6, 6), bool))
MASKINGS = {
    "product": "off = Sub(one, mask)  bias = Mul(off, huge)  masked = Add(scores, bias)",
    "choice": "on = Cast<to = 9>(mask)  masked = Where(on, scores, huge)",
    "bias": "on = Cast<to = 9>(mask) bias = Where(on, zero, huge) masked = Add(scores, bias)",
    "twice": """on = Cast<to = 9>(mask)  bias = Where(on, zero, huge)
        past = Where(causal, scores, huge)  masked = Add(past, bias)""",
    "floor": """on = Cast<to = 9>(mask)  bias = Where(on, zero, huge)
        sum = Add(scores, bias)  masked = Max(sum, huge)""",
}


def attention(folder, masking, huge=LEAST, mask=KEEP, scale=1.0, **options):
    graph = f"""(float[N, 6, 16] x, float[N, 1, 6] mask) => (float[N, 6, 16] y) {{
        q = MatMul(x, u)  k = Transpose<perm = [0, 2, 1]>(x)  scores = MatMul(q, k)  {masking}
        p = Softmax(masked)  c = MatMul(p, x)  y = MatMul(c, v) }}"""
    weights = WEIGHTS | floats(u=scale / 4 * WEIGHTS["u"], one=1, zero=0, huge=huge)
    return halved(
        folder, graph, weights | {"causal": CAUSAL}, {"x": TOKENS, "mask": mask}, **options
    )


@pytest.mark.parametrize(
    ("masking", "huge"),
    [
        (masking, huge)
        for masking in MASKINGS
        for huge in (-1e4, -1e12, LEAST, -np.inf)
        if (masking, huge) != ("product", -np.inf)  # which is NaN in FP32 too
    ],
)
def test_a_constant(tmp_path, masking, huge):
    result = attention(tmp_path, MASKINGS[masking], huge)
    assert result.error() < 3e-3
    assert result.measure("narrow_share") == 1
    assert result.type_of("masked") == result.type_of("scores")
    assert max(each.peak for each in result.report.profile.tensors) < 65504
    assert [each.subject for each in result.found("clamped-mask")] == ["huge"] * (
        -np.inf < huge < -1e4
    )


@pytest.mark.parametrize("huge", [-1e12, LEAST, -np.inf])
def test_an_input(tmp_path, huge):
    mask = np.where(KEEP, 0, huge).astype(np.float32)
    result = attention(tmp_path, "masked = Add(scores, mask)", mask=mask)
    assert result.error() < 3e-3
    assert result.measure("narrow_share") == 1


@pytest.mark.parametrize("masking", MASKINGS)
def test_a_row_that_is_all_masked_stays_finite(tmp_path, masking):
    result = attention(tmp_path, MASKINGS[masking], -1e12)
    assert np.isfinite(evaluated(result.path, {"x": TOKENS, "mask": 0 * KEEP})).all()


def test_an_input_that_masked_nothing_in_the_samples(tmp_path):
    result = attention(tmp_path, "masked = Add(scores, mask)", mask=0 * KEEP)
    mask = np.where(KEEP, 0, LEAST).astype(np.float32)
    assert result.error(x=TOKENS, mask=mask) < 3e-3
    assert np.isfinite(evaluated(result.path, {"x": TOKENS, "mask": 0 * KEEP + LEAST})).all()


@pytest.mark.parametrize("masking", ["product", "choice"])
def test_samples_with_no_padding(tmp_path, masking):
    result = attention(tmp_path, MASKINGS[masking], mask=np.ones_like(KEEP))
    assert result.error(x=TOKENS, mask=KEEP) < 3e-3


@pytest.mark.parametrize("masking", ["product", "choice"])
def test_scores_that_would_outweigh_a_clamped_mask(tmp_path, masking):
    result = attention(tmp_path, MASKINGS[masking], -1e12, scale=3e4)
    assert not result.found("clamped-mask")
    assert result.error() < 3e-3


def test_bf16_cannot_hold_the_least_float_either(tmp_path):
    result = attention(tmp_path, MASKINGS["product"], dtype="bf16")
    assert result.error() < 3e-2


def test_a_huge_constant_that_reaches_an_output_is_kept(tmp_path):
    graph = rows("h = MatMul(x, u)  y = Where(allowed, h, huge)")
    weights = WEIGHTS | floats(huge=-1e12) | {"allowed": np.arange(16) < 12}
    result = halved(tmp_path, graph, weights, X)
    (expected,), (actual,) = (evaluated(each, {"x": X}) for each in (result.source, result.path))
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=5e-3)
    assert "huge holds 1e+12" in result.told("fp32-tensor")


def test_a_bound_that_is_never_reached(tmp_path):
    graph = rows("h = MatMul(x, u)  c = Clip(h, zero, most)  y = MatMul(c, v)")
    result = halved(tmp_path, graph, WEIGHTS | floats(zero=0, most=-LEAST), X)
    assert result.error() < 2e-3
    assert result.measure("casts") == 2
    assert not result.found("rescaled")
