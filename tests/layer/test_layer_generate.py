import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from layer_support import EXTENSION, build, codes, write

from trueport.errors import InputError
from trueport.layer import audit, generate
from trueport.layer.plan import View, make_plan
from trueport.schema import parse_schema

# Importing a module that is None in sys.modules fails, as in a package with no extras.
BARE = (
    "import sys; sys.modules.update(dict.fromkeys(['torch', 'torchgen', 'onnx', 'onnxruntime']));"
    "from trueport.cli import main; main()"
)
HOSTILE = r"""
int(Tensor! class, Tensor! errno, Tensor! NULL, Tensor! ks, Tensor! op, Tensor! x, Tensor! x) -> ()
assert(Tensor(a) view, int base, int int64_t, int tag, int I, int st_atime) -> Tensor(a)[]
a.b(Tensor! x, str s="*/ injected(); /* \\") -> ()
a_b(Tensor! x, str s='\ninjected(); ??/') -> ()
vague(Tensor! x, Any y, Dict(str, Tensor(b!)) z, ...) -> ()
mixed(Tensor(a)? x, Tensor(b!) y, int[]? n, bool[2] m, str? s) -> (Tensor(a)?, Tensor(b!))
every(Tensor(a) x, SymInt[]? n, bool[2] m, str? s, Device d, Scalar[] k, Generator? g) -> Tensor(a)?
"""


def bare(*words):
    command = [sys.executable, "-c", BARE, "layer", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True)


def layer_for(folder, text, **choices):
    report = generate(write(folder, text), folder / "layer.cpp", **{"namespace": "ns", **choices})
    return report, (folder / "layer.cpp").read_text()


@pytest.mark.parametrize(
    ("text", "writes", "views"),
    [
        ("f(Tensor x) -> Tensor", (), ()),
        ("f_(Tensor x) -> ()", (), ()),
        ("f(int! n, Tensor(a) x) -> ()", (), ()),
        ("f(Tensor x) -> Tensor(a)", (), ()),
        ("f(Tensor(a!) x, Tensor y, Tensor(b!) z) -> Tensor(a!)", (0, 2), ()),
        ("f(Tensor(a!) x, Tensor(a!) y) -> (Tensor(a!), Tensor(a!))", (0, 1), ()),
        ("f(Tensor[](a!)? x, Tensor?[](b!) y, Tensor!? z) -> Tensor", (0, 1, 2), ()),
        ("f(int n, Tensor(a -> *) x) -> Tensor(a)[]", (), ((0, 1),)),
        ("f(Tensor(a!) x) -> Tensor(a)", (0,), ((0, 0),)),
        ("f(Tensor(a) x, Tensor(b!)? y) -> (Tensor(b!), Tensor, Tensor(a)?)", (1,), ((2, 0),)),
    ],
)
def test_the_plan_follows_the_marks_of_the_arguments(text, writes, views):
    plan = make_plan(parse_schema(text))
    assert (plan.writes, plan.views) == (writes, tuple(View(*view) for view in views))


def test_the_bare_package_generates_audits_and_lints(tmp_path):
    schemas = write(tmp_path, "f(Tensor! x) -> ()\ng(Tensor(a) x) -> Tensor(a)\nh(Tensor! x) -> ()")
    layer, files = (
        tmp_path / "l.cpp",
        ["--json", tmp_path / "r.json", "--junit", tmp_path / "r.xml"],
    )
    choices = "--typed", "--exclude", "h", "--option", "ns::g=non-differentiable"
    run = bare("generate", schemas, "--namespace", "ns", "-o", layer, *choices)
    assert (run.returncode, run.stdout.splitlines()[-1]) == (0, "2 passed, 0 failed, 1 skipped")
    assert bare("lint", schemas).returncode == bare("audit", layer).returncode == 0

    layer.write_text(layer.read_text().replace("increment_version(x);", ""))
    assert bare("audit", layer, "--schemas", schemas, *files).returncode == 1
    finding = json.loads((tmp_path / "r.json").read_text())["findings"][0]
    assert (finding["code"], finding["subject"]) == ("missing-version-bump", "ns::f")
    assert "f_kernel(" in layer.read_text().splitlines()[finding["line"] - 1]
    assert ElementTree.parse(tmp_path / "r.xml").getroot().get("failures") == "1"

    run = bare("lint", "--namespace", "aten")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "trueport[torch]" in run.stderr


@pytest.mark.parametrize("typed", [False, True])
def test_a_schemas_text_stays_text(tmp_path, typed):
    text = HOSTILE + 'c(Tensor! x, str s="\x0c\x0b\u2028\u202e injected();") -> ()'
    _, layer = layer_for(tmp_path, text, typed=typed)
    assert all(line.isascii() and line.isprintable() for line in layer.split("\n"))
    assert not re.search(r"(?m)(\\|\?\?/)\s*$", layer)
    assert [line[:10] for line in layer.split("\n") if "injected" in line] == ["// schema:"] * 3
    assert audit(tmp_path / "layer.cpp", schemas=tmp_path / "schemas.txt").findings == []


def test_traps_are_warned_of(tmp_path):
    report = generate(EXTENSION, tmp_path / "layer.cpp", namespace="ns")
    assert codes(report) == [("composite-bypass", "ns::composite"), ("hidden-write", "ns")]
    options = {"composite": "fallthrough", "*": "checked"}
    report = generate(EXTENSION, tmp_path / "layer.cpp", namespace="ns", options=options)
    assert [each.code for each in report.findings] == ["written"]

    text = "f(Tensor! x, Tensor out) -> ()\nf(Tensor! x) -> ()\ng(Tensor! x, Any y) -> ()"
    report, layer = layer_for(tmp_path, text, typed=True)
    assert {("hidden-write", "ns::f"), ("duplicate-operator", "ns::f")} < set(codes(report))
    assert codes(report, "note") == [
        ("boxed-instead", "ns::g"),
        ("composite-bypass", "ns"),
        ("written", str(tmp_path / "layer.cpp")),
    ]
    assert layer.count('m.impl("f"') == 1


def test_a_loaded_library_gives_schemas_and_tells_what_is_composite(tmp_path):
    code = """import torch
library = torch.library.Library("loaded_here", "DEF")
library.define("f(Tensor! x) -> ()")
library.impl("f", lambda x: None)"""
    library, output = write(tmp_path, code, "loaded_here.py"), tmp_path / "layer.cpp"
    for schemas in ([], write(tmp_path, "f(Tensor! x) -> ()")):
        report = generate(schemas, output, namespace="loaded_here", load=library)
        assert codes(report) == [("composite-bypass", "loaded_here::f")]
        assert audit(output, load=library).exit_status == 0


def test_a_type_can_be_chosen(tmp_path):
    options = {"f": ["type:s:const std::string&", "type:return:at::Tensor"]}
    _, layer = layer_for(
        tmp_path, "f(Tensor(a!) x, str s) -> Tensor(a!)", typed=True, options=options
    )
    assert ".typed<at::Tensor(at::Tensor&, const std::string&)>" in layer


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"namespace": None}, "schemas.txt:1: f has no namespace: pass --namespace"),
        ({"exclude": ["g"]}, "g matches no operator"),
        ({"exclude": ["ns::f.default"]}, "nothing to generate"),
        ({"options": {"f": "fast"}}, "'fast' is not an option"),
        ({"options": {"f": "type:x:int) { injected(); }"}}, "is not an option"),
        ({"options": {"f": "writes:n"}}, "has no tensor argument n"),
    ],
)
def test_a_refusal_leaves_the_old_file(tmp_path, choices, message):
    old = write(tmp_path, "old", "layer.cpp")
    with pytest.raises(InputError, match=message):
        layer_for(tmp_path, "f(Tensor! x, int n) -> ()", **choices)
    assert old.read_text() == "old"


def test_the_input_is_never_overwritten(tmp_path):
    source = write(tmp_path, EXTENSION.read_text(), "ops.cpp")
    with pytest.raises(InputError, match="is an input"):
        generate(source, source, namespace="ns")


@pytest.mark.heavy
@pytest.mark.parametrize("typed", [False, True])
def test_hostile_names_compile(tmp_path, typed):
    layer_for(tmp_path, HOSTILE, typed=typed)
    assert build(tmp_path / "layer.cpp").is_file()


@pytest.mark.heavy
@pytest.mark.shared
@pytest.mark.parametrize("typed", [False, True], ids=["boxed", "typed"])
@pytest.mark.parametrize("name", ["vllm", "fbgemm"])
def test_real_libraries_compile(shared, tmp_path, name, typed):
    schemas = shared / f"data/layer/schemas/{name}.txt"
    generate(schemas, tmp_path / "layer.cpp", namespace="_C", typed=typed)
    assert build(tmp_path / "layer.cpp").is_file()


USE_OF_ATEN = """
import sys, pytest, torch
torch.ops.load_library(sys.argv[1])  # one wrong signature would abort here

def views(x):
    y = x.clone()
    y[1:].t().mul_(2)
    torch.view_as_complex(y).conj().mul_(1j)
    return torch.mul(*y.split(2)).sum() + y.view(-1)[::2].exp().sum()

for replay in (False, True):
    with torch.autograd._force_original_view_tracking(replay):
        assert torch.autograd.gradcheck(views, torch.randn(4, 2).double().requires_grad_())
p = torch.nn.Parameter(torch.ones(1))
p.grad, y = torch.ones(1), (p * p).sum()
torch.optim.SGD([p], lr=1.0, fused=True).step()
pytest.raises(RuntimeError, y.backward).match("modified by an inplace operation")
"""


@pytest.mark.heavy
def test_the_typed_layer_for_all_of_aten_compiles_and_can_replace_pytorchs(tmp_path):
    report = generate((), tmp_path / "layer.cpp", namespace="aten", typed=True)
    assert report.summary["passed"] > 1500
    assert "boxed-instead" not in {finding.code for finding in report.findings}
    assert audit(tmp_path / "layer.cpp").findings == []
    subprocess.run([sys.executable, "-c", USE_OF_ATEN, build(tmp_path / "layer.cpp")], check=True)
