"""Expanding designs with the default generator."""

import json
import math
import subprocess
import sys
from collections import Counter
from random import Random

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from trueport.cases import expand
from trueport.cases.designs.model import Shapes
from trueport.cases.designs.sizes import ShapeSpace
from trueport.cases.reader import read_cases
from trueport.check import check
from trueport.errors import InputError

FLAGS = "has_empty", "has_scalar", "has_lower_border", "has_upper_border", "has_infnan"


def tensor(dtypes=("fp32", "fp16"), ranks=(1, 2), sizes=([2, 9],), max_length=None, **more):
    return {
        "type": "tensor",
        "dtypes": {"values": list(dtypes)},
        "ranges": {"valid": {"values": [[-2, 2]]}, "invalid": {"values": []}},
        "shapes": {
            "dim_numbers": {"values": list(ranks)},
            "dim_values": {"values": list(sizes)},
            "max_length": max_length,
        },
        **more,
    }


def attr(dtype, *values, **more):
    ranges = {"valid": {"values": list(values)}}
    return {"type": "attr", "dtypes": {"values": [dtype]}, "ranges": ranges, **more}


@pytest.fixture
def cases_of(tmp_path):
    def cases_of(*inputs, text=None, options=(), **keys):
        usual = {"name": "torch.abs", "dtype_numbers": 50, "extra_numbers": 0}
        design = usual | {"inputs": list(inputs or [tensor()])} | keys
        (tmp_path / "d.yaml").write_text(yaml.safe_dump(design) if text is None else text)
        cases_of.report = expand(tmp_path / "d.yaml", tmp_path / "c.json", **dict(options))
        return json.loads((tmp_path / "c.json").read_text())

    return cases_of


def firsts(cases, key, position=0):
    return [case["inputs"][position][key] for case in cases]


def test_ordinary_cases_follow_the_design(cases_of):
    standard = {"acc": {"single_bm": {"type": "high_performance"}}, "perf": [0.9, 0.8]}
    cases = cases_of(tensor(), attr("int", [-3, -1], 7, name="dim"), standard=standard, version=2.1)
    assert [case["id"] for case in cases] == list(range(100))
    assert Counter(firsts(cases, "dtype")) == {"fp32": 50, "fp16": 50}
    assert {len(shape) for shape in firsts(cases, "shape")} == {1, 2}
    assert {size for shape in firsts(cases, "shape") for size in shape} == set(range(2, 10))
    assert firsts(cases, "range_values") == [[-2, 2]] * 100
    assert set(firsts(cases, "range_values", 1)) == {-3, -2, -1, 7}
    assert (cases[0]["standard"], cases[0]["version"]) == (standard, "2.1")


def test_the_same_seed_gives_the_same_bytes_in_another_process(cases_of, tmp_path):
    cases = cases_of({"type": "tensor"}, {"type": "scalar"}, dtype_numbers=3, extra_numbers="all")
    command = [sys.executable, "-m", "trueport", "cases", "-f", "d.yaml", "-o", "again.json"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "c.json").read_bytes()
    subprocess.run([*command, "-s", "5"], cwd=tmp_path, check=True, capture_output=True)
    assert json.loads((tmp_path / "again.json").read_text()) != cases


def test_weights_axes_and_the_byte_limit(cases_of):
    design = tensor(ranks=[2], max_length=400)
    design["dtypes"] = {"values": ["fp32", "int8", "fp64"], "weights": [3, 1, 0]}
    design["shapes"]["dim_values"] = [{"values": [4]}, {"values": [[1, 10**6]]}]
    cases = cases_of(design, dtype_numbers=200)
    dtypes = Counter(firsts(cases, "dtype"))
    assert (dtypes["fp64"], dtypes["int8"]) == (0, pytest.approx(150, abs=40))
    widest = Counter()
    for dtype, (rows, columns) in zip(firsts(cases, "dtype"), firsts(cases, "shape"), strict=True):
        assert rows == 4
        widest[dtype] = max(widest[dtype], columns)
    assert (widest["fp32"], widest["int8"]) == (25, pytest.approx(98, abs=2))


def test_ranges(cases_of):
    normal = {"name": "nd", "mean": [0, 1], "std": [1, 2]}
    valid = {"values": [[0, 1], ["1e-5", math.inf], [5, 6]], "random_types": [{}, {}, normal]}
    invalid = {"values": ["nan", None]}
    ranges = {"valid": valid, "invalid": invalid, "valid_weights": 0.8}
    drawn = Counter(map(json.dumps, firsts(cases_of(tensor(ranges=ranges)), "range_values")))
    assert set(drawn) == {"[0, 1]", '[1e-05, "inf"]', json.dumps(normal), '["nan"]', '["null"]'}
    assert drawn['["nan"]'] + drawn['["null"]'] == pytest.approx(20, abs=12)


def test_sequences_modules_and_methods(cases_of):
    several = tensor(type="tensors", tuple_numbers={"values": [[2, 3]]})
    cases = cases_of(several, method_inputs=[attr("string", "no")], tensor_input=tensor())
    assert {len(case["inputs"][0]) for case in cases} == {2, 3}
    assert cases[0]["method_inputs"][0]["range_values"] == "no"
    assert cases[0]["tensor_input"]["type"] == "tensor"


def test_boundary_cases(cases_of):
    cases = cases_of(tensor(), tensor(), dtype_numbers=0, extra_numbers="all")
    assert all(case["is_boundary"] for case in cases)
    shapes = firsts(cases, "shape")
    assert (shapes, firsts(cases, "dtype")) == (
        firsts(cases, "shape", 1),
        firsts(cases, "dtype", 1),
    )
    for wanted in ([], [0], [0, 2], [2, 0], [1], [1, 1], [2**31 + 1], [1, 2**31 + 1], [129, 2]):
        assert wanted in shapes
    pairs = {(dtype, *shape) for dtype, shape in zip(firsts(cases, "dtype"), shapes, strict=True)}
    assert pairs >= {(d, 2, n) for d in ("fp32", "fp16") for n in (7, 31, 32, 33, 255, 4097)}
    assert all([word] in firsts(cases, "range_values") for word in ("nan", "inf", "-inf"))


@pytest.mark.parametrize("count", [1, 6, 500])
def test_extra_numbers_is_met_exactly(cases_of, count):
    assert sum(case["is_boundary"] for case in cases_of(extra_numbers=count)) == count


def test_boundaries_keep_to_flags_fixed_axes_and_the_limit(cases_of):
    only = {"dtype_numbers": 0, "extra_numbers": "all"}
    empty = tensor(boundary=dict.fromkeys(FLAGS, False) | {"has_empty": True})
    assert all(0 in shape for shape in firsts(cases_of(empty, **only), "shape"))
    pinned = tensor(ranks=[2], max_length=8000, boundary=dict.fromkeys(FLAGS, False))
    pinned["boundary"]["has_lower_border"] = True
    pinned["shapes"]["dim_values"] = [{"values": [[1, 9]]}, {"values": [64]}]
    shapes = firsts(cases_of(pinned, **only), "shape")
    assert {columns for _, columns in shapes} == {1, 64}
    assert max(rows for rows, _ in shapes) == 33


def test_what_is_written_runs(cases_of, tmp_path):
    alpha = attr("int", [1, 3], name="alpha")
    cases = cases_of(
        tensor(sizes=[1, 6]), tensor(sizes=[1, 6]), alpha,
        name="torch.add", dtype_numbers=3, extra_numbers=12,
    )  # fmt: skip
    report = check(tmp_path / "c.json", probes=["values"], jobs=1)
    huge = sum(2**31 + 1 in shape for shape in firsts(cases, "shape"))
    assert report.summary == {"passed": 18 - huge, "failed": 0, "skipped": huge}
    assert [finding.code for finding in report.findings] == ["over-budget", "own-reference"]


@pytest.mark.parametrize(("key", "unit"), [("shape_distributions", 1), ("size_distributions", 4)])
def test_a_quota_is_met_even_where_few_shapes_meet_it(cases_of, key, unit):
    wide = tensor(["fp32"], ranks=[1, 3], sizes=[1, 2, 3, [990, 1000]], max_length=4 * 10**9)
    cases = cases_of(wide, dtype_numbers=100, **{key: [[1000, 0.5], [995 * 10**6 * unit, 0.1]]})
    sizes = [math.prod(shape) * unit for shape in firsts(cases, "shape")]
    assert sum(size >= 1000 for size in sizes) == 50
    assert sum(size >= 995 * 10**6 * unit for size in sizes) == 10


def test_counts_are_scaled_as_in_atk_where_they_must_be(cases_of):
    small = tensor(["int8"], ranks=[1], sizes=[[1, 4000]], max_length=4096)
    cases = cases_of(small, dtype_numbers=20, shape_distributions=[[2**31, 0.25]])
    assert sum(size > 2048 for (size,) in firsts(cases, "shape")) == 5
    assert cases_of.report.findings[0].code == "quota-scaled"


@given(
    st.lists(st.tuples(st.integers(0, 12), st.integers(0, 3)), min_size=1, max_size=3),
    st.integers(0, 3),
    st.integers(0, 400),
    st.integers(0, 400),
)
def test_a_shape_is_found_whenever_there_is_one(spans, rank, least, more):
    values = [[low, low + width] for low, width in spans]
    space = ShapeSpace(Shapes(dim_numbers={"values": [rank]}, dim_values={"values": values}))
    sizes = {size for low, high in values for size in range(low, high + 1)}
    products = {1}
    for _ in range(rank):
        products = {product * size for product in products for size in sizes}
    shape = space.draw(Random(0), least, least + more)
    assert (shape is not None) == any(least <= each <= least + more for each in products)
    assert shape is None or (least <= math.prod(shape) <= least + more and set(shape) <= sizes)


def test_options_replace_the_designs(cases_of):
    options = {"dtype_numbers": 2, "extra_numbers": 1, "dtypes": ["float16"]}
    cases = cases_of(tensor(), tensor(["int64"]), options=options)
    assert (firsts(cases, "dtype"), firsts(cases, "dtype", 1)) == (["fp16"] * 3, ["int64"] * 3)


def test_a_generator_that_is_not_loaded_is_replaced_with_a_warning(cases_of):
    design = tensor(["fp162"])
    design["shapes"]["dim_values"]["max_length"] = 9
    assert set(firsts(cases_of(design, generate="mine"), "dtype")) == {"fp16"}
    codes = [finding.code for finding in cases_of.report.findings]
    assert codes == ["generator-replaced", "dtype-replaced", "key-ignored", "cases-written"]
    assert cases_of.report.exit_status == 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"shape_distributions": [[1e7, 0.3]]}, "30% of the cases .* 10,000,000 elements .* none"),
        (
            {"inputs": [tensor(ranks=[1], sizes=[[1, 50]], max_length=100)]}
            | {"size_distributions": [[101, 0.1]]},
            "101 bytes or more",
        ),
        ({"inputs": [tensor(max_length=7)]}, r"inputs\[0\].shapes.max_length: no fp32 tensor"),
        ({"dtype_number": 1}, "unknown key 'dtype_number'; did you mean dtype_numbers"),
        ({"dtype_numbers": 10**9}, "asks for 2,000,000,000 cases"),
        ({"extra_numbers": 10**30}, "the limit is 200,000"),
        ({"dtype_numbers": 0}, "leave no case"),
        ({"dtype_numbers": -1}, "dtype_numbers: .* not '-1'"),
        ({"inputs": [attr("int", 1)], "extra_numbers": 3}, "no tensor has a boundary case"),
        ({"inputs": [tensor(["fp162"])]}, r"inputs\[0\].dtypes: unknown dtype 'fp162'"),
        ({"inputs": [tensor(sizes=[-1])]}, "dim_values: -1 is not a whole number"),
        ({"inputs": [tensor(ranks=[65])]}, "dim_numbers: 65 is not"),
        ({"inputs": [attr("int", "many")]}, "ranges.valid: 'many' is not a number"),
        ({"inputs": [attr("string")]}, "needs values"),
        ({"inputs": [attr("int", 1, boundary={})]}, "boundary is for tensors"),
        ({"inputs": [tensor(tuple_numbers={"values": [2]})]}, "tuple_numbers is for lists"),
        ({"inputs": [{"type": "attr", "dtypes": {"values": [1], "weights": [1, 2]}}]}, "2 weights"),
        ({"outputs": 4}, "outputs: 4 is not a tensor argument"),
    ],
)
def test_an_impossible_design_is_refused_and_nothing_is_lost(cases_of, tmp_path, keys, words):
    (tmp_path / "c.json").write_text("earlier")
    with pytest.raises(InputError, match=words):
        cases_of(**keys)
    assert (tmp_path / "c.json").read_text() == "earlier"


ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("name: !!python/object/apply:print [ran]", "line 1: could not determine a constructor"),
        (ALIASES, "over 200,000 values"),
        ("inputs: &a [*a]", "an alias holds itself"),
        ("inputs: " + "[" * 5000, "nested more than"),
        ("#" * (2**20 + 1), "may take 1 MiB"),
        ("inputs:\n  - name: x\n    type: tensor\n    name: y", "line 4: name is given twice"),
        ("inputs:\n\t- type: tensor", "line 2 has a tab"),
        ("name:\u00a0x\ninputs: []", "line 1 has a non-breaking space"),
        ("", "the file is empty"),
        ("[1]", "expected keys"),
        ("name: x", "inputs: missing"),
    ],
    ids=range(11),
)
def test_a_design_is_only_data(cases_of, capsys, text, words):
    with pytest.raises(InputError, match=words):
        cases_of(text=text)
    assert not capsys.readouterr().out


def test_anchors_and_the_encodings_of_windows(cases_of, tmp_path):
    text = "dtype_numbers: 1\ninputs:\n- &x {type: tensor, name: é}\n- {<<: *x, name: 2024-01-01}\n"
    cases = cases_of(text=text)
    assert [each["name"] for each in cases[0]["inputs"]] == ["é", "2024-01-01"]
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "d.yaml").write_text(text, encoding, newline="\r\n")
        expand(tmp_path / "d.yaml", tmp_path / "c.json")
        assert json.loads((tmp_path / "c.json").read_text()) == cases


@pytest.mark.shared
def test_every_public_design_expands(shared, tmp_path):
    designs = list((shared / "data/cases/public").glob("*.yaml"))
    assert designs
    for design in designs:
        written = yaml.safe_load(design.read_bytes())
        longest = max(len(each["dtypes"]["values"]) for each in written["inputs"])
        expand(design, tmp_path / "c.json")
        assert len(list(read_cases(tmp_path / "c.json"))) == written["dtype_numbers"] * longest
