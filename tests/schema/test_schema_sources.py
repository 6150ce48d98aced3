from pathlib import Path

import pytest
import torch
import torchgen

from trueport.errors import InputError
from trueport.schema import parse_schema, read_schemas

TEXT = """\
# comment
first(Tensor! x) -> Tensor
other::second(Tensor x,  // comment
              int n=1)
    -> Tensor y

third() -> ()
"""

CPP = r"""
#include <torch/library.h>
#define COMMON "Tensor x, " \
               "int n"
// m.def("commented(Tensor x) -> ()");
TORCH_LIBRARY(demo, m) {
  m.def("plain(Tensor! x, "  // why
        "str s=\"a)\") -> ()");
  m.impl("plain", torch::kCPU, &plain);
  m.def("with_function(Tensor! x) -> ()", &with_function, {at::Tag::pt2_compliant_tag});
  m.def("tagged(Tensor! x) -> ()", {at::Tag::pt2_compliant_tag});
  m.def("no_key(Tensor! x) -> ()").impl("no_key", &no_key<float, 2>);
  m.def(TORCH_SELECTIVE_SCHEMA("demo::later(" COMMON ") -> ()"));
  m.def(R"x(raw(Tensor x,
                str s=")") -> ())x");
  m.def("keyed(Tensor! x) -> ()", torch::dispatch(c10::DispatchKey::CUDA, TORCH_FN(keyed)));
  m.def("inferred", &inferred); m.class_<A>("A").def(torch::init<int>()).def("get", &A::get);
#if 0
  m.def("disabled(Tensor x) -> ()");
#else
  m.def("enabled(Tensor x) -> ()");
#endif
}
TORCH_LIBRARY_IMPL(demo, CompositeImplicitAutograd, m) { m.impl("later", later); }
TORCH_LIBRARY_EXPAND(CONCAT(TORCH_EXTENSION_NAME, _cache), ops) { ops.def("swap() -> ()"); }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("bound", &bound, "bound(x)"); }
"""


def read(folder, name, content, namespace=None):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_schemas(path, namespace)


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", " \r").replace(" x", "\u00a0x"),
        TEXT.replace("comment", "déjà").encode("cp1252"),
    ],
    ids=["plain", "windows", "blanks", "cp1252"],
)
def test_text(tmp_path, content):
    assert [(s.position.line, str(s)) for s in read(tmp_path, "ops.txt", content, "ns")] == [
        (2, "ns::first(Tensor! x) -> Tensor"),
        (3, "other::second(Tensor x, int n=1) -> Tensor y"),
        (7, "ns::third() -> ()"),
    ]


@pytest.mark.filterwarnings("ignore:1 definition")
def test_cpp(tmp_path):
    with pytest.warns(UserWarning, match=r"1 definition was not read: .*:17 \(inferred.*--load"):
        found = read(tmp_path, "ops.cpp", CPP, "_C")
    assert [(s.position.line, s.full_name, s.is_composite) for s in found] == [
        (7, "demo::plain", False),
        (10, "demo::with_function", True),
        (11, "demo::tagged", None),
        (12, "demo::no_key", True),
        (13, "demo::later", True),
        (14, "demo::raw", None),
        (16, "demo::keyed", False),
        (21, "demo::enabled", None),
        (25, "_C_cache::swap", None),
    ]
    assert found[0].arguments[1].default == '"a)"'
    assert str(found[4]) == "demo::later(Tensor x, int n) -> ()"
    assert read(tmp_path, "ops.cpp", CPP)[-1].full_name == "swap"


def test_a_backends_yaml(tmp_path):
    text = "backend: NPU\nsupported:\n  - abs\ncustom:\n  - func: fill_(Tensor(a!) x) -> ()\n"
    (schema,) = read(tmp_path, "npu.yaml", text, "npu")
    assert (schema.full_name, schema.position.line, schema.is_composite) == ("npu::fill_", 5, None)


def test_native_functions_with_their_derived_variants_equal_the_dispatchers():
    path = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    live = {s.full_name: s for s in map(parse_schema, map(str, torch._C._jit_get_all_schemas()))}
    found = read_schemas(path)
    assert len(found) > 3000

    def shape(schema):
        parts = [f"{a.type} {a.name} {a.keyword_only}" for a in schema.arguments]
        text = str([*parts, *(str(r.type) for r in schema.results)])
        return text.replace("DeviceIndex", "int").replace("Dimname", "str")

    assert [s.full_name for s in found if shape(s) != shape(live[s.full_name])] == []
    composite = {s.local_name: s.is_composite for s in found}
    assert (composite["reshape"], composite["add.Tensor"], composite["view"]) == (
        True,
        False,
        False,
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "f() -> ()\ng(Tensor x)\nh() -> ()", r"a.txt:2:12: .*expected '->'.* on line 3"),
        ("a.txt", "My operators\nf() -> ()", "a.txt:1:4: not a schema"),
        ("a.txt", "f() -> () g() -> ()", "expected the end of the line"),
        ("a.txt", "f() -> ()".encode("utf-16"), "Save it as UTF-8"),
        ("a.txt", "\n" * (17 << 20), "larger than the limit"),
        ("a.yaml", "- func: f() -> ()\n- func: g(", "a.yaml:2:11: not a schema"),
        ("a.yaml", "- func: [a", "a.yaml:2: not YAML"),
        ("a.yaml", "- name: f", "a.yaml:1: this entry has no func"),
        ("a.yaml", "- func: [f]", "a.yaml:1: expected text"),
        ("a.yaml", "[" * 100_000, "nest"),
        ("a.cpp", "(" * 100_000, "nested more than"),
        ("a.cpp", 'TORCH_LIBRARY(a, m) {\n m.def("f(" + x); }', "a.cpp:2 .*--load"),
    ],
    ids=range(12),
)
def test_refusals(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_a_missing_file_and_a_bad_namespace(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        read_schemas(tmp_path / "none.txt")
    with pytest.raises(InputError, match="not a namespace"):
        read(tmp_path, "a.txt", "f() -> ()", "a, CPU, m) {}")
