"""Schemas that C++ or Python puts together are read, or else counted."""

import runpy
import textwrap

import pytest
import torch

from trueport.schema.cpp.syntax import parse_cpp, spell
from trueport.schema.sources import read_file

REST = '"(Tensor x) -> ()"'


def read(folder, name, text, namespace=None):
    (folder / name).write_text(textwrap.dedent(text))
    return read_file(folder / name, namespace)


def library(folder, top, body):
    text = f"{top}\nTORCH_LIBRARY(n, m) {{\n{body}\n}}"
    return read(folder, "ops.cpp", text.replace("REST", REST))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("#define S(x) #x\n#define X(x) S(x)\n#define N 4\nS(N) X(N)", '"N""4"'),
        ("#define P(a, b, c) a##b##c\nP(x, 1, y), P(, 2, ), P(u, , v)", "x1y, 2, uv"),
        ("#define V(a, ...) g(a, ##__VA_ARGS__)\nV(1, (2, 3), 4)", "g(1, (2, 3), 4)"),
        ("#define a a.b\n#define I(x) x\nI(I(a))", "a.b"),
        ("#define F(x) [x]\n#define G F\nG(1) F;", "[1]F;"),
        ("#define O (x) /* y */ \\\n z\nO", "(x)z"),
        ("#define A 1 1\nA\n#undef A\nA\n#define A 2\nA", "1 1 A 2"),
        ("#ifdef C\n#define D(x) f(x)\n#else\n#define D(x)\n#endif\nD(1)", "f(1)"),
        ("#define K(key) Key::key\nK(CPU)", "Key::CPU"),
    ],
)
def test_macros(text, wanted):
    assert spell(parse_cpp(text, "a.cpp").nodes) == wanted


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ('#define D(b) m.def("f" #b REST)', "D(2); D(4);"),
        ("#define D(s) m.def(#s REST);\n#define E(b) D2(f##b)\n#define D2(s) D(s)", "E(2) E(4)"),
        ('#define ALL(X) X(2) X(4)\n#define D(b) m.def("f" #b REST);', "ALL(D)"),
        (
            'namespace { constexpr char k[] = "f2" REST; }',
            'm.def(k).def(("f"s + "4" REST).data());',
        ),
        ("", 'const std::string a("f"); auto b = a + "2"; m.def(b + REST); m.def(a + "4" REST);'),
        (
            'void one(torch::Library& l, int b) { l.def("f" + std::to_string(b) + REST); }\n'
            "void both(torch::Library* l) { one(*l, 2); one(*l, 4); }",
            "both(&m);",
        ),
        ("", 'm.def(c10::str("f", 2, REST)); m.def("f4" REST); DISPATCH_TO_CPU("f4", f);'),
    ],
)
def test_cpp_that_is_constant(tmp_path, top, body):
    reading = library(tmp_path, top, body)
    assert [schema.full_name for schema in reading.schemas] == ["n::f2", "n::f4"]
    assert not reading.unread


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("", 'for (int b = 2; b < 9; ++b) m.def("f" + std::to_string(b) + REST);'),
        ("", 'std::string s = "f"; s += "2"; m.def(s + REST);'),
        ('const char* s = "f" REST;', 'if (new) s = "g" REST; m.def(s);'),
        ('const char* s = "f" REST;', "for (auto s : table) { m.def(s); }"),
        ("template <int B> void d(Library& m) { m.def(name<B>()); }", "d<2>(m);"),
        ("void elsewhere(torch::Library& m, std::string s) { m.def(s); }", ""),
        ("void again(Library& m) { again(m); }", "again(m);"),
        ("void f() { auto l = MAKE_TORCH_LIBRARY(n); l.def(text()); }", ""),
        ('REGISTER("f(Tensor x) -> ()", f);', ""),
        ("", "DEFINE_ALL(2);"),
        ("", "DEFINE_ALL;"),
        ("", "define_all(m);"),
        ("", '#include "ops.inc"'),
        ("", 'm.def("inferred", &f); m.class_<A>("A").def("get", &A::get);'),
    ],
)
def test_cpp_that_is_not_read_is_counted(tmp_path, top, body):
    reading = library(tmp_path, top + "\nPYBIND11_MODULE(n, m) { m.def(name, f); }", body)
    assert (reading.schemas, len(reading.unread)) == ([], 1)


def test_a_macro_gives_the_line_the_key_and_the_namespace_of_its_use(tmp_path):
    text = """\
        #define JOIN(a, b) a##b
        #define LIBRARY(name) TORCH_LIBRARY(JOIN(name, _ops), m)
        #define D(f, key) m.def(#f "() -> ()", tags); m.impl(#f, DispatchKey::key, f)
        static const std::vector<at::Tag> tags = {at::Tag::out};
        LIBRARY(TORCH_EXTENSION_NAME) {
          D(f, CPU);
          D(g, CompositeImplicitAutograd);
        }
        """
    found = read(tmp_path, "ops.cu", text, "_C").schemas
    assert [(s.full_name, s.position.line, s.is_composite, set(s.tags)) for s in found] == [
        ("_C_ops::f", 6, False, {"out"}),
        ("_C_ops::g", 7, True, {"out"}),
    ]


PYTHON = """
    from typing import List, Optional, Sequence

    import torch
    from torch import Tensor as T
    from torch.library import Library, custom_op as op

    SPACE = "spelled"
    PREFIX = SPACE + "::"
    lib = Library(SPACE, "FRAGMENT")
    lib.define("a(Tensor(a!) x, " "int n=1) -> ()")
    lib.impl("a", print, "CompositeImplicitAutograd")
    torch.library.define(f"{PREFIX}b{4}", "(Tensor x) -> Tensor", lib=lib)

    @op(PREFIX + "c", mutates_args={"out", "more"})
    def c(x: "T", out: Optional[T], more: List[T], n: int = -1, *, s: str = "a") -> None: ...

    def d(x: T | None, n: Sequence[int], t: torch.dtype = torch.int8) -> tuple[T, list[T]]: ...

    torch.library.custom_op("spelled::d", d, mutates_args="unknown")

    @op("spelled::e", mutates_args=(), schema="(Tensor x, int[2] n) -> Tensor")
    def e(x, n): ...
    """


def test_python_is_read_as_torch_would_run_it(tmp_path):
    reading = read(tmp_path, "ops.py", PYTHON)
    kept = runpy.run_path(str(tmp_path / "ops.py"))
    names = ["a", "b4", "c", "d", "e"]
    live = [getattr(torch.ops.spelled, name).default._schema for name in names]
    assert kept
    assert [str(torch._C.parse_schema(str(s))) for s in reading.schemas] == list(map(str, live))
    assert [each.is_composite for each in reading.schemas] == [True, None, False, False, False]
    assert not reading.unread


@pytest.mark.parametrize(
    "text",
    [
        'for b in (2, 4):\n    lib.define(f"f{b}(Tensor x) -> ()")',
        's = "f() -> ()"\ns = other()\nlib.define(s)',
        '@torch.library.custom_op("n::f", mutates_args=WRITTEN)\ndef f(x: Tensor) -> None: ...',
        '@torch.library.triton_op("n::f", mutates_args=())\ndef f(x: Imported) -> None: ...',
        'torch.library.custom_op("n::f", imported, mutates_args=())',
        "@register_custom_op\ndef f(x): ...",
        'ours("f", f, mutates_args=["x"])',
        "ours = partial(torch.library.custom_op, mutates_args=())",
    ],
)
def test_python_that_is_not_read_is_counted(tmp_path, text):
    reading = read(tmp_path, "ops.py", f'raise SystemExit\n{text}\nunit.define("def f(): pass")')
    assert (reading.schemas, len(reading.unread)) == ([], 1)
