"""What the commands say of a source: what was not read, tags, and the stable ABI."""

import pytest
import torch
from layer_support import codes, write

from trueport.errors import InputError
from trueport.layer import audit, generate, lint

WRITER = 'm.def("f_(Tensor(a!) x) -> ()");'
RETURNED = "f_(Tensor(a!) x) -> Tensor(a!)"


def test_every_command_tells_what_was_not_read(tmp_path):
    source = write(tmp_path, f"TORCH_LIBRARY(n, m) {{ {WRITER}\nMORE(2);\nmore(m); }}", "ops.cpp")
    layer = tmp_path / "layer.cpp"
    for report in (lint(source), generate(source, layer), audit(layer, schemas=source)):
        (told,) = [each for each in report.findings if each.code == "unread-schema"]
        assert (told.severity, told.count, told.line) == ("warning", 2, 2)
        assert "ops.cpp:3" in told.message
        assert "--load" in told.fix
        assert report.summary["skipped"] == 2


def test_load_supplies_what_was_not_read(tmp_path):
    text = (
        "import torch\nlib = torch.library.Library('looped', 'FRAGMENT')\n"
        "for n in (2, 4):\n    lib.define(f'f{n}(Tensor x) -> ()')"
    )
    source = write(tmp_path, text, "looped_ops.py")
    with pytest.raises(InputError, match=r"1 definition was not read: .*:4 .*--load"):
        lint(source)
    assert codes(lint(source, load=source)) == [("unmarked-write", f"looped::f{n}") for n in "24"]


@pytest.mark.parametrize(
    ("name", "text", "is_refused"),
    [
        ("a.cpp", f'm.def("{RETURNED}", {{at::Tag::inplace}});', False),
        ("a.cpp", f'm.def("{RETURNED}", {{at::Tag::pointwise}});', True),
        ("a.cpp", 'm.def("f(Tensor(a) x) -> Tensor(a)", {at::Tag::out});', True),
        ("a.py", f'lib.define("{RETURNED}", tags=(torch.Tag.inplace,))', False),
        ("a.yaml", f"custom:\n- func: {RETURNED}\n  tags: inplace", False),
    ],
)
def test_a_tag_in_a_source(tmp_path, name, text, is_refused):
    found = [code for code, _ in codes(lint(write(tmp_path, text, name)))]
    assert found == ["compile-refuses"] * is_refused


@pytest.mark.skipif(not hasattr(torch.Tag, "inplace"), reason="this torch has no such tag")
def test_the_tags_of_loaded_operators():
    with torch.library._scoped_library("tagged", "DEF") as library:
        library.define(RETURNED, tags=[torch.Tag.inplace])
        library.define("g.out(*, Tensor(a!) out) -> Tensor(a!)", tags=[torch.Tag.out])
        library.define("h_(Tensor(a!) x) -> Tensor(a!)")
        assert codes(lint(namespace="tagged")) == [("compile-refuses", "tagged::h_")]


@pytest.mark.parametrize("prefix", ["", "STABLE_"])
def test_a_stable_library_is_not_told_to_build_the_layer_in(tmp_path, prefix):
    source = write(tmp_path, f"{prefix}TORCH_LIBRARY(n, m) {{ {WRITER} }}", "ops.cpp")
    advice = " ".join(each.fix for each in generate(source, tmp_path / "layer.cpp").findings)
    assert ("trueport.layer.install" in advice) == bool(prefix)
    assert ("into the library" in advice) != bool(prefix)
