import itertools

import pytest
import torch
from layer_support import write

from trueport.errors import InputError
from trueport.layer import lint

numbers = itertools.count()


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("f(Tensor x) -> Tensor", ""),
        ("f_(Tensor! x, Tensor y) -> ()", ""),
        ("f(int n) -> ()", ""),
        ("seed_(int n) -> int", ""),
        ("__and__(Tensor x, Tensor y) -> Tensor", ""),
        ("__int__(Tensor x) -> int", ""),
        ("aten::t(Tensor(a) x) -> Tensor(a)", ""),
        ("f(Tensor[]? x) -> ()", "unmarked-write"),
        ("f(Tensor x, int! n) -> ()", "compile-refuses mark-on-non-tensor unmarked-write"),
        ("f_(Tensor x) -> Tensor", "underscore-without-write"),
        ("__iand__(Tensor x, Tensor y) -> Tensor", "underscore-without-write"),
        ("aten::f(Tensor(a) x) -> Tensor(b)", "unmatched-alias"),
        ("f(Tensor! x) -> Tensor!", "compile-refuses unmatched-alias"),
        ("f() -> ()\nf() -> ()", ""),
        ("f() -> ()\nf(int n) -> ()", "duplicate-operator"),
    ],
)
def test_rules(tmp_path, text, wanted):
    report = lint(write(tmp_path, "# first\n" + text))
    assert sorted(finding.code for finding in report.findings) == wanted.split()
    assert all(finding.line == 2 + text.count("\n") for finding in report.findings)
    assert report.exit_status == ("unmatched-alias" in wanted)


@pytest.mark.parametrize(
    ("signature", "result"),
    [
        ("(Tensor(a!) x) -> ()", lambda x: None),
        ("(Tensor!? x) -> Tensor", torch.clone),
        ("(Tensor(a!) x) -> (Tensor, Tensor)", lambda x: (x.clone(), x.clone())),
        ("(Tensor[](a!) x) -> ()", lambda x: None),
        ("(Tensor(a!)?[] x) -> ()", lambda x: None),
        ("(Tensor(a) x) -> Tensor", torch.clone),
        ("(Tensor(a) x) -> ()", lambda x: None),
        ("(Tensor(a!) x, Tensor(b)? y=None) -> ()", lambda x: None),
        ("(Tensor x) -> Tensor[]", lambda x: [x.clone()]),
        ("(Tensor(a!) x) -> Tensor(a!)", lambda x: x),
        ("(Tensor(a) x) -> Tensor(a)", lambda x: x[1:]),
        ("(Tensor(a!) x) -> Tensor[]", lambda x: [x.clone()]),
        ("(Tensor(a!) x) -> Tensor?", torch.clone),
        ("(Tensor(a!) x) -> int", lambda x: 1),
        ("(Tensor(a!) x, int! n=1) -> ()", lambda x: None),
    ],
)
def test_compile_refuses_just_what_the_compiler_refuses(signature, result):
    name = f"linted_{next(numbers)}"
    with torch.library._scoped_library(name, "DEF") as library:
        library.define(f"f{signature}")
        for key in ("CPU", "Meta"):
            library.impl("f", result, key)
        operator, is_list = getattr(torch.ops, name).f, "[]" in signature.partition("->")[0]

        def call(x):
            operator([x] if is_list else x)
            return x + 1

        torch.compiler.reset()
        try:
            torch.compile(call, backend="aot_eager", fullgraph=True)(torch.ones(2))
            is_refused = False
        except RuntimeError:
            is_refused = True
        found = {finding.code for finding in lint(namespace=name).findings}
    assert ("compile-refuses" in found) == is_refused


def test_no_schemas_are_no_pass(tmp_path):
    with pytest.raises(InputError, match="no schema found"):
        lint(write(tmp_path, "# nothing\n"))
    with pytest.raises(InputError, match="give a file"):
        lint()
