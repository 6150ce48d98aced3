import ast
import json
from pathlib import Path

import pytest
from kernels import faulty
from support import attr, case, scripts_for, tensor, write_cases

from trueport.cases.model import Case
from trueport.check import check
from trueport.check.search.shrinking import reduce


def script_for(written, code, kernel, reference=None):
    faulty.kept.clear()
    return next(reversed(scripts_for(written, code, kernel, reference)), None)


def shapes(written):
    return [
        each["shape"] for each in written["inputs"] if isinstance(each, dict) and "shape" in each
    ]


def test_sizes_that_go_together_shrink_together():
    def fails(written):
        if list(map(len, shapes(written))) != [2, 2]:
            return False
        (_, k), (same, _) = shapes(written)
        return k == same and k > 32 and k % 32

    smallest = reduce(case("torch.mm", tensor([200, 200]), tensor([200, 77])), fails)
    assert shapes(smallest) == [[1, 33], [33, 1]]


def test_indices_and_sizes_follow_their_axis():
    index = tensor([3], "int64", (0, 49), trueport={"values": [49, 3, 20]})
    written = case("op", tensor([50]), index, attr(50) | {"range_values": [50]})

    def fails(written):
        source, index, size = written["inputs"]
        fits = max(index["trueport"]["values"]) < source["shape"][0] == size["range_values"][0]
        return fits and source["shape"][0] > 1

    source, index, _ = reduce(written, fails)["inputs"]
    assert (source["shape"], index["trueport"]["values"]) == ([2], [1])


def test_a_layout_becomes_the_plainest_that_fails():
    written = case("op", tensor([9, 9], trueport={"strides": [700, 1], "offset": 40}))

    def fails(written):
        (shape,), strides = shapes(written), written["inputs"][0]["trueport"].get("strides")
        return strides and shape[0] > 1 and strides[0] > shape[-1]

    (smallest,) = reduce(written, fails)["inputs"]
    assert (smallest["shape"], smallest["trueport"]) == ([2, 1], {"strides": [2, 1]})


CODES = (
    *("wrong-values", "wrong-metadata", "layout-dependent", "unwritten-output", "wrong-gradient"),
    *("out-of-bounds-write", "out-of-bounds-read", "undeclared-write", "undeclared-alias"),
    *("missing-version-bump", "stateful"),
)


@pytest.mark.parametrize("code", CODES)
def test_a_script_shows_each_kind_of_fault(code):
    def shows_it(sample):
        script = script_for(sample.case, code, sample.kernel, sample.reference)
        faulty.kept.clear()
        try:
            exec(script or "", {})
        except AssertionError:
            return True
        finally:
            faulty.torch.use_deterministic_algorithms(False)
        return False

    small = (
        each
        for each in faulty.FAULTY
        if each.code == code and Case.model_validate(each.case).elements < 2000
    )
    assert any(map(shows_it, small))


def takes_text(x, **options):
    return x.relu() + 1


def ignores_text(x, **options):
    return x.relu()


def test_users_text_stays_text_in_a_script():
    hostile = "'\"\\\n); import os #"
    written = case("torch.relu", tensor([3], name="x"), attr(hostile, hostile))
    tree = ast.parse(script_for(written, "wrong-values", takes_text, ignores_text))
    imported = {
        name.name for node in ast.walk(tree) if isinstance(node, ast.Import) for name in node.names
    }
    assert imported == {"importlib", "sys", "torch"}
    assert hostile in [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]


def test_check_saves_a_small_case_and_a_script(tmp_path):
    cases = write_cases(tmp_path / "cases.json", case("torch.nn.functional.gelu", tensor([30, 70])))
    (finding,) = check(cases, kernel="aten::gelu.out", shrink=tmp_path / "saved").findings
    saved, script = map(Path, finding.saved)
    assert sum(shapes(json.loads(saved.read_text())[0])[0]) <= 4
    assert "trueport" not in script.read_text()
    assert check(saved, kernel="aten::gelu.out").findings[0].code == "layout-dependent"


def test_a_crash_is_shrunk_too(tmp_path):
    (tmp_path / "dying.py").write_text(
        "import os\ndef relu(x):\n    return os.abort() if x.numel() > 4 else x.relu()"
    )
    cases = write_cases(tmp_path / "cases.json", case("torch.relu", tensor([900])))
    (finding,) = check(cases, kernel=f"{tmp_path}/dying.py:relu", shrink=tmp_path).findings
    saved, _ = map(Path, finding.saved)
    assert shapes(json.loads(saved.read_text())[0]) == [[5]]
