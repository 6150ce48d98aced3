import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from int8_networks import norm_parameters
from int8_support import normal, run, save_model

from trueport.int8.qdq.passes import prepare
from trueport.int8.qdq.passes.insertion import weight_scale
from trueport.onnx_graph.files import load_model


@given(
    st.sampled_from([np.float16, np.float32]).flatmap(
        lambda dtype: arrays(dtype, (3, 4), elements={"allow_nan": False, "allow_infinity": False})
    )
)
def test_weight_scales_are_positive_and_clip_nothing(content):
    scale = weight_scale(content, 0)
    assert scale.dtype == content.dtype
    assert (np.isfinite(scale) & (scale > 0)).all()
    assert np.abs(np.rint(np.float64(content) / np.float64(scale)[:, None])).max() <= 127


@pytest.mark.parametrize(
    ("layer", "data", "shape", "is_folded"),
    [
        ("c = Conv(x, w)", (2, 4, 5), (6, 4, 3), True),
        ("c = Conv<group=2>(x, w, b)", (2, 4, 5), (6, 2, 3), True),
        ("c = ConvTranspose<group=2>(x, w, b)", (2, 4, 5), (4, 3, 3), True),
        ("c = Gemm<alpha=2.0, beta=3.0>(x, w, b)", (2, 4), (4, 6), True),
        ("c = Gemm<transB=1>(x, w)", (2, 4), (6, 4), True),
        ("c = Conv(x, w) z = Neg(c)", (2, 4, 5), (6, 4, 3), False),
    ],
)
def test_folding_a_batch_norm_changes_no_result(tmp_path, layer, data, shape, is_folded):
    graph = f"""(float{list(data)} x) => (float[] y{"" if is_folded else ", float[] z"})
        {{ {layer} y = BatchNormalization<epsilon=0.1>(c, g, s, m, v) }}"""
    weights = {"w": normal(*shape), "b": normal(6)} | norm_parameters("", 6)
    model = save_model(tmp_path, graph, weights)
    folded = prepare(load_model(model))
    assert any(node.op_type == "BatchNormalization" for node in folded.graph) != is_folded
    ir.save(folded, tmp_path / "folded.onnx")
    expected, actual = (run(each, x=normal(*data))[0] for each in (model, tmp_path / "folded.onnx"))
    np.testing.assert_allclose(actual, expected, atol=1e-5)
