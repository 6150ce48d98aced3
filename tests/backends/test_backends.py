import importlib.util

import pytest
import torch
from support import ROOT, attr, case, examine, tensor

from trueport.check import check, sweep
from trueport.errors import InputError

X = tensor([7, 13])
STATISTICS = case(
    "torch.batch_norm_update_stats",
    tensor([4, 3]),
    tensor([3]),
    tensor([3], values=(1, 2)),
    attr(0.1),
)
graphs = []


def counting(graph, examples):
    graphs.append(graph)
    return graph


def needs_python(x):
    print("which a graph cannot hold")
    return x.relu()


@torch.library.custom_op("backends::transposed", mutates_args=())
def transposed(x: torch.Tensor) -> torch.Tensor:
    return x.t().contiguous().t() * 1


@transposed.register_fake
def _(x):
    return x.new_empty(x.shape)


@torch.library.custom_op("backends::no_fake", mutates_args=())
def no_fake(x: torch.Tensor) -> torch.Tensor:
    return x * 1


def test_one_graph_serves_every_probe():
    torch._dynamo.register_backend(counting, "counting")
    seen = examine(case("torch.Tensor.add_", X, X), backend="compile:counting")
    assert (seen.observations, len(graphs)) == ([], 1)


@pytest.mark.parametrize(
    "backend", ["compile:aot_eager", pytest.param("compile", marks=pytest.mark.heavy)]
)
def test_the_compiler_loses_an_undeclared_write(backend):
    found = examine(STATISTICS, backend=backend).the("unwritten-output")
    assert found.message.startswith("running_mean (fp32 [3]) should be written")
    assert not examine(case("torch.softmax", X, attr(1), backward=True), backend=backend).codes()


def test_what_the_compiler_cannot_trace_is_no_pass():
    seen = examine(case("torch.relu", X), needs_python, backend="compile:aot_eager")
    assert seen.skipped
    assert seen.codes() == {"unsupported"}


def test_onnx_runtime_is_reached_by_export():
    assert not examine(case("torch.Tensor.add_", X, X), backend="onnxruntime").codes()
    assert examine(case("torch.argmax", X, attr(1)), backend="onnxruntime").codes() == {
        "special-values"
    }
    lacking = examine(case("torch.special.bessel_j0", X), backend="onnxruntime")
    assert lacking.skipped
    assert lacking.codes() == {"unsupported"}


def test_meta_holds_shapes_dtypes_and_strides():
    assert not examine(case("torch.topk", X, attr(3)), backend="meta").codes()
    found = examine(case("torch.clone", X), *["backends::transposed"] * 2, backend="meta")
    assert found.the("wrong-metadata").message.endswith("has the strides [13, 1], not [1, 7]")
    widened = examine(case("torch.relu", X), "torch:Tensor.double", backend="meta")
    assert widened.the("wrong-metadata").message == "the result is fp64 [7, 13], not fp32 [7, 13]"
    assert examine(case("torch.clone", X), "backends::no_fake", backend="meta").skipped


def test_a_librarys_fake_kernels_are_held_against_its_real_strides(tmp_path):
    (tmp_path / "fakes.py").write_text(
        "import torch\n"
        "def doubled(x: torch.Tensor) -> torch.Tensor: return x * 2\n"
        "def define(name): return torch.library.custom_op(name, doubled, mutates_args=())\n"
        "define('fakes::follows').register_fake(lambda x: torch.empty_like(x))\n"
        "define('fakes::dense').register_fake(lambda x: x.new_empty(x.shape))\n"
    )
    report = sweep(load=[str(tmp_path / "fakes.py")], backend="meta")
    assert {(f.subject, f.code) for f in report.findings} == {("fakes::dense", "wrong-metadata")}
    assert report.summary["passed"] == 1


@pytest.mark.parametrize("backend", ["compile:nonesuch", "onnxruntime:Nonesuch", "nonesuch"])
def test_an_unknown_backend_is_refused(backend):
    with pytest.raises(InputError, match=f"--backend {backend}: cannot be used"):
        examine(case("torch.relu", X), backend=backend)


def test_a_package_adds_a_backend(tmp_path, monkeypatch):
    (tmp_path / "halving.py").write_text(
        "from trueport.backends import Backend\n"
        "class Halving(Backend):\n"
        "    def __init__(self, option): super().__init__(); self.dtype = option\n"
        "    def prepare(self, kernel):\n"
        "        return lambda tensors: getattr(kernel.function(tensors), self.dtype)().float()\n"
    )
    (info := tmp_path / "halving-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: halving\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[trueport.backends]\nhalving = halving:Halving\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert examine(case("torch.exp", X), backend="halving:half").codes() == {"wrong-values"}
    assert not examine(case("torch.exp", X), backend="halving:double").codes()


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs triton")
def test_a_missing_mask_in_triton_is_caught_with_no_backend_named():
    examples = ROOT / "examples"
    report = check(examples / "add.json", kernel=f"{examples}/triton_add.py:unmasked", jobs=1)
    assert [each.code for each in report.findings] == ["out-of-bounds-write", "emulated"]
    assert "triton_add.py:20" in report.findings[0].message
