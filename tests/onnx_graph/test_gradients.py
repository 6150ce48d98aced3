import int8_networks as networks
import numpy as np
import pytest
from int8_networks import encoder, images, mobile, result, tokens
from int8_support import normal, save_model

from trueport.onnx_graph.files import load_model
from trueport.onnx_graph.gradients import Backward
from trueport.onnx_graph.runner import Runner

CONSTANTS = {
    "g": normal(4),
    "b": normal(4, seed=1),
    "w": normal(6, 2, 3, 3),
    "axes": np.array([2, 3]),
    "picks": np.array([3, 3, 0]),
    "pads": np.array([0, 0, 1, 2, 0, 0, 2, 1]),
    "scales": np.array([1, 1, 2, 2], np.float32),
    "two": np.array(2, np.float32),
}


def assert_gradient(path, data):
    """Against a central difference along the gradient, and along a random direction."""
    model, random = load_model(path), np.random.default_rng(0)
    backward, first, last = Backward(model), model.graph.inputs[0].name, model.graph.outputs[0].name
    names = [value.name for node in model.graph for value in node.outputs]
    parts = Runner(model.clone(), names, "cpu").run({first: data})
    tensors = {name: each for part in parts for name, each in part.items()}
    seed = normal(*tensors[last].shape, seed=9)
    gradient = dict(backward.run(tensors, {last: seed}, random))[first]
    assert not backward.unsupported
    for direction in (gradient, normal(*data.shape, seed=8)):
        unit = direction / np.linalg.norm(direction)
        change = result(path, data + unit / 200) - result(path, data - unit / 200)
        slope = (change.astype(float) * seed).sum() * 100
        assert abs(slope - (gradient * unit).sum()) < 0.02 * np.linalg.norm(gradient)


@pytest.mark.parametrize(
    "body",
    [
        "y = Conv<group=2, strides=[2, 1], dilations=[1, 2], pads=[1, 0, 0, 2]>(x, w)",
        'y = Conv<group=2, strides=[2, 2], auto_pad="SAME_LOWER">(x, w)',
        "y = MaxPool<kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1>(x)",
        "y = AveragePool<kernel_shape=[2, 2], strides=[2, 2]>(x)",
        "y = InstanceNormalization(x, g, b)",
        "y = LogSoftmax<axis=1>(x)",
        "y = ReduceMax<keepdims=0>(x, axes)",
        "m = ReduceMean(x, axes)  c = Sub(x, m)  s = Pow(c, two)  e = Exp(m)  y = Div(s, e)",
        "a = Erf(x)  h = HardSwish(x)  y = Concat<axis=1>(a, h, x)",
        "y = Gather<axis=1>(x, picks)",
        'y = Pad<mode="reflect">(x, pads)',
        'y = Resize(x, "", scales)',
        "f = Flatten<axis=2>(x)  y = Gemm<transB=1, alpha=0.5>(f, f)",
    ],
)
def test_the_gradient_of_an_operator(tmp_path, body):
    graph = f"(float[1, 4, 6, 6] x) => (float[] y) {{ {body} }}"
    assert_gradient(save_model(tmp_path, graph, CONSTANTS), normal(1, 4, 6, 6, seed=3))


@pytest.mark.parametrize(
    ("network", "data"), [(encoder, tokens), (mobile, images), (networks.resnet, images)]
)
def test_the_gradient_of_a_network(tmp_path, network, data):
    assert_gradient(network(tmp_path), data(1))
