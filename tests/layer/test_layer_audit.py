"""Sound layers of three makers audit clean, and each single defect in them is named."""

import json
import re
from pathlib import Path

import pytest
import torchgen
from hypothesis import given
from hypothesis import strategies as st
from layer_support import CHOICES, EXTENSION, HERE, codes, write

from trueport.errors import InputError
from trueport.layer import audit, generate
from trueport.schema import read_schemas

PACKAGED = Path(torchgen.__file__).parent / "packaged"
NATIVE = PACKAGED / "ATen/native/native_functions.yaml"
SAMPLE = ["abs_", "max.dim_max", "slice.Tensor", "split.Tensor", "view.dtype", "view_as_real", "t_"]
OLD_SCHEMAS = """
neg_(Tensor(a!) self) -> Tensor(a!)
neg.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)
_foreach_neg_(Tensor(a!)[] self) -> ()
as_strided(Tensor(a) self, int[] size, int[] stride, int? storage_offset=None) -> Tensor(a)
"""
# The written arguments that torchgen 2.13 does not bump, because they are not returned.
UNRETURNED = {
    "_amp_update_scale_": "growth_tracker",
    "_amp_update_scale.out": "growth_tracker",
    "_batch_norm_with_update.out": "running_mean, running_var",
    "_fused_moving_avg_obs_fq_helper.out": "running_min, running_max, scale, zero_point",
    "_native_batch_norm_legit.out": "running_mean, running_var",
    "rrelu_with_noise_": "noise",
    "rrelu_with_noise.out": "noise",
}


@pytest.fixture(scope="module")
def todays(tmp_path_factory):
    from torchgen.api.autograd import match_differentiability_info
    from torchgen.gen import parse_native_yaml
    from torchgen.packaged.autograd.gen_inplace_or_view_type import gen_inplace_or_view_type
    from torchgen.packaged.autograd.load_derivatives import load_derivatives

    folder = tmp_path_factory.mktemp("torchgen")
    files = str(NATIVE), str(NATIVE.with_name("tags.yaml"))
    derivatives, _ = load_derivatives(str(PACKAGED / "autograd/derivatives.yaml"), *files)
    found = match_differentiability_info(parse_native_yaml(*files).native_functions, derivatives)
    gen_inplace_or_view_type(str(folder), *files, found, str(PACKAGED / "autograd/templates"))
    return folder / "ADInplaceOrViewTypeEverything.cpp"


@pytest.fixture(scope="module")
def sound(todays):
    """The text of a sound layer by each maker, and its schemas."""
    folder, text = todays.parent, todays.read_text()
    calls = [re.search(rf'm.impl\("{name}",\s*\w+\(\w+::(\w+)\)\s*\);', text) for name in SAMPLE]
    kernels = [re.search(rf"(?ms)^\S[^\n(]* {call[1]}\(c10.*?^}}", text)[0] for call in calls]
    block = ["TORCH_LIBRARY_IMPL(aten, ADInplaceOrView, m) {", *(call[0] for call in calls), "}"]
    chosen = [str(schema) for schema in read_schemas(NATIVE) if schema.local_name in SAMPLE]
    layers = {
        "today": ("\n".join([*kernels, *block]), write(folder, "\n".join(chosen), "today.txt")),
        "old": ((HERE / "old_layer.inc").read_text(), write(folder, OLD_SCHEMAS, "old.txt")),
    }
    own = [str(schema) for schema in read_schemas(EXTENSION)]
    schemas = write(folder, "\n".join(own).replace("kinds_plain::", ""), "own.txt")
    for name in ("boxed", "typed"):
        generate(schemas, folder / "own.cpp", namespace="kinds", typed=name == "typed", **CHOICES)
        layers[name] = (folder / "own.cpp").read_text(), schemas
    return layers


def audit_edited(sound, folder, maker, anchor, old, new):
    """Replace the first `old` after `anchor`."""
    text, schemas = sound[maker]
    start = text.index(old, text.index(anchor))
    edited = text[:start] + new + text[start + len(old) :]
    line = text.count("\n", 0, start) + 1
    return audit(write(folder, edited, "layer.cpp"), schemas=schemas), line


@pytest.mark.parametrize("maker", ["today", "old", "boxed", "typed"])
def test_a_sound_layer_is_clean_however_it_is_saved(sound, tmp_path, maker):
    text, schemas = sound[maker]
    for saved in (text, "\ufefftitle.cpp\n\n" + text.replace(";", " ;").replace("\n", "\r\n")):
        report = audit(write(tmp_path, saved, "layer.cpp"), schemas=schemas)
        assert (codes(report), report.exit_status, report.summary["skipped"]) == ([], 0, 0)


GUARD, BUMP = "at::AutoDispatchBelowADInplaceOrView guard;", "increment_version(self);"
MASK, BUMP_X = "ks & c10::after_ADInplaceOrView_keyset", "increment_version(x);"
DEFECTS = [
    ("today", "abs_", BUMP, "", "missing-version-bump"),
    ("today", "abs_", BUMP, f"// {BUMP}", "missing-version-bump"),
    ("today", "abs_", BUMP, f"\n#if 0\n{BUMP}\n#endif", "missing-version-bump"),
    ("today", "abs_", BUMP, f"if (GradMode::is_enabled()) {BUMP}", "missing-version-bump"),
    ("today", "abs_", BUMP, f"return self; {BUMP}", "missing-version-bump"),
    ("today", "abs_", BUMP, f"if (self.is_cpu()) return self; {BUMP}", "missing-version-bump"),
    ("today", "max.dim_max", "version(max_values)", "version(max)", "missing-version-bump"),
    ("today", "max.dim_max", "increment", f"{BUMP} increment", "wrong-version-bump"),
    ("today", "slice.Tensor", "return result", f"{BUMP} return result", "wrong-version-bump"),
    ("today", "abs_", GUARD, "", "missing-guard"),
    ("today", "abs_", GUARD, f"{{ {GUARD} }}", "missing-guard"),
    ("today", "abs_", " guard;", "();", "missing-guard"),
    ("today", "abs_", " guard;", " guard();", "missing-guard"),
    ("today", "abs_", "BelowADInplaceOrView", "BelowAutograd", "missing-guard"),
    ("today", "abs_", MASK, "ks", "wrong-redispatch"),
    ("today", "abs_", "ks & ", "ks | ", "wrong-redispatch"),
    ("today", "abs_", "after_ADInplaceOrView", "after_autograd", "wrong-redispatch"),
    ("today", "abs_", "_ops::abs_", "_ops::neg_", "wrong-redispatch"),
    ("today", "abs_", "at::_ops", "// at::_ops", "wrong-redispatch"),
    ("today", "view.dtype", "_ops::view_dtype", "_ops::view", "wrong-redispatch"),
    (
        "today",
        "max.dim_max",
        "keepdim, max, max_values",
        "keepdim, max_values, max",
        "wrong-arguments",
    ),
    ("today", "max.dim_max", "dim, keepdim", "dim, false", "wrong-arguments"),
    ("today", "max.dim_max", GUARD, f"{GUARD} dim += 1;", "wrong-arguments"),
    ("today", "max.dim_max", "tuple(max, max_values)", "tuple(max_values, max)", "wrong-result"),
    ("today", "abs_", "return self", "return self.clone()", "wrong-result"),
    ("today", "abs_", "at::Tensor & self", "at::Tensor & self, int n = 0", "wrong-signature"),
    ("today", "t_", BUMP, f"{BUMP} as_view(self, self, true, true);", "wrong-view"),
    ("today", "slice.Tensor", "= as_view(", "= _tmp; // (", "untracked-view"),
    ("today", "view.dtype", "return result", "return _tmp", "untracked-view"),
    ("today", "split.Tensor", "_tmp[view_idx]", "_tmp[0]", "untracked-view"),
    ("today", "split.Tensor", "irange(", "irange(1, ", "untracked-view"),
    ("today", "slice.Tensor", "self, /* output */ _tmp", "_tmp, self", "wrong-view"),
    ("today", "slice.Tensor", "*/ true", "*/ false", "wrong-view"),
    ("today", "view.dtype", "*/ false", "*/ true", "wrong-view"),
    ("today", "slice.Tensor", "NO_GRAD_MODE", "DEFAULT", "wrong-creation-tag"),
    ("today", "slice.Tensor", "InferenceMode::is_enabled()", "false", "wrong-creation-tag"),
    ("today", "split.Tensor", "MULTI_OUTPUT_NODE", "DEFAULT", "wrong-creation-tag"),
    ("today", "view_as_real", "if (true", "if (false", "missing-replay"),
    ("today", "slice.Tensor", "std::move(func)", "nullptr", "missing-replay"),
    ("today", "slice.Tensor", "*/ rev_func", "*/ nullptr", "missing-replay"),
    ("today", "slice.Tensor", "!self.unsafe", "self.unsafe", "missing-replay"),
    ("today", "slice.Tensor", "Func>(dim, start, end", "Func>(dim, end, start", "wrong-replay"),
    (
        "today",
        "slice.Tensor",
        "Func>(dim, start, end",
        "Func>(dim, start, end.value_or(0)",
        "wrong-replay",
    ),
    ("today", "slice.Tensor", "SliceTensorViewFunc", "SelectIntViewFunc", "wrong-replay"),
    ("today", "slice.Tensor", "(self, input_view", "(self, self", "wrong-replay"),
    ("today", "split.Tensor", "dim, view_idx)", "dim, 0)", "wrong-replay"),
    ("old", "neg_", "below(true)", "below(false)", "missing-guard"),
    ("old", "neg_", "DispatchKey::InplaceOrView", "DispatchKey::Autograd", "wrong-redispatch"),
    ("old", "neg.out", "neg_outf", "neg", "wrong-redispatch"),
    ("old", "_foreach_neg_", "version(each)", "version(self[0])", "missing-version-bump"),
    ("old", "as_strided", "= storage_offset", "= storage_offset.value_or(0)", "wrong-replay"),
    ("old", "as_strided", "size.vec()", "size", "wrong-replay"),
    ("old", "as_strided", "[=]", "[&]", "wrong-replay"),
    ("old", "as_strided", "other.as_strided", "self.as_strided", "wrong-replay"),
    ("old", "as_strided", "other.as_strided(sizes, stride.vec(), offset)", "other", "wrong-replay"),
    ("old", "as_strided", "if (!at::Grad", "if (at::Grad", "wrong-creation-tag"),
    ("boxed", "both_", 'stack, 1, "y"', 'stack, 0, "y"', "missing-version-bump wrong-arguments"),
    ("boxed", "tail", "copy_arguments(op, stack)", "Stack()", "wrong-replay"),
    ("typed", "fill.out", '"out")', '"two")', "wrong-redispatch"),
    ("typed", "both_", "x, y);", "y, x);", "wrong-arguments"),
    ("typed", "tail", "Stack{n, x, start}", "Stack{n, x, 0}", "wrong-replay"),
    *(
        (maker, *defect)
        for maker in ("boxed", "typed")
        for defect in [
            ("listed", "increment_version(xs);", "", "missing-version-bump"),
            ("undeclared", "increment_version(y);", "", "missing-version-bump"),
            ("fresh", GUARD, "", "missing-guard"),
            ("fresh", MASK, "ks", "wrong-redispatch"),
            ("tail", "const auto tag", f"{BUMP_X} const auto tag", "wrong-version-bump"),
            ("tail", "return as_view(", "return keep(", "untracked-view"),
            ("either", "for_each_view(y", "for_each_view(x", "untracked-view wrong-replay"),
            ("frozen", "*/false", "*/true", "wrong-view"),
            ("ends", "MULTI_OUTPUT_NODE", "DEFAULT", "wrong-creation-tag"),
            ("pairs", "std::move(replay)", "nullptr", "missing-replay"),
            ("halves", "0, element)", "0, 0)", "wrong-replay"),
        ]
    ),
]


def anchor_of(maker, name):
    if maker in ("boxed", "typed"):
        return f"// schema: kinds::{name}("
    overload = name.partition(".")[2]
    return f" {name.replace('.', '_out_' if overload in ('out', 'dim_max') else '_')}(c10"


@pytest.mark.parametrize(("maker", "name", "old", "new", "wanted"), DEFECTS)
def test_a_planted_defect_is_named_and_placed(sound, tmp_path, maker, name, old, new, wanted):
    report, line = audit_edited(sound, tmp_path, maker, anchor_of(maker, name), old, new)
    errors = [finding for finding in report.findings if finding.severity == "error"]
    assert {finding.subject.partition("::")[2] for finding in errors} == {name}
    is_cause = wanted == "wrong-signature"  # which also shows in what is forwarded
    assert {f.code for f in errors} - ({"wrong-arguments"} if is_cause else set()) == set(
        wanted.split()
    )
    assert all(abs(f.line - line) < 40 and f.where.endswith(f":{f.line}") for f in errors)
    assert (report.exit_status, report.summary["failed"]) == (1, 1)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (BUMP, f"{BUMP} {BUMP}"),
        (BUMP, "if (self.defined()) { torch::autograd::impl::bump_version(self); }"),
        (BUMP, "auto& written = self; increment_version(written);"),
        (GUARD, "c10::impl::ExcludeDispatchKeyGuard g(c10::DispatchKey::ADInplaceOrView);"),
        (MASK, "c10::after_ADInplaceOrView_keyset & ks"),
    ],
)
def test_another_sound_spelling_is_no_alarm(sound, tmp_path, old, new):
    assert audit_edited(sound, tmp_path, "today", " abs_(c10", old, new)[0].findings == []


STOCK = "torch::autograd::autogradNotImplementedInplaceOrViewFallback()"


@pytest.mark.parametrize(
    ("maker", "old", "new", "code", "name"),
    [
        ("old", 'm.impl("neg_"', '// m.impl("neg_"', "missing-kernel", "aten::neg_"),
        (
            "old",
            "TORCH_FN(InplaceOrView::neg_)",
            "makeFallthrough()",
            "missing-kernel",
            "aten::neg_",
        ),
        ("old", "InplaceOrView::neg_)", "InplaceOrView::gone)", "missing-kernel", "aten::neg_"),
        (
            "old",
            "TORCH_FN(InplaceOrView::_foreach_neg_)",
            STOCK,
            "missing-version-bump",
            "aten::_foreach_neg_",
        ),
        (
            "old",
            'm.impl("neg_"',
            'm.impl("neg_", &neg_); m.impl("neg_"',
            "wrong-registration",
            "aten::neg_",
        ),
        ("today", "::abs_)", "::t_)", "wrong-redispatch", "aten::abs_"),
        ("today", "ADInplaceOrView, m", "Autograd, m", "wrong-registration", "aten::abs_"),
        ("boxed", 'm.impl("fresh"', '// m.impl("fresh"', "missing-kernel", "kinds::fresh"),
        ("boxed", "// excluded: ", "// ", "missing-kernel", "kinds::excluded_"),
        (
            "typed",
            "if (tensor.defined()) torch",
            "if (false) torch",
            "edited-helper",
            "increment_version",
        ),
        ("boxed", "value = value.toList().copy()", "", "edited-helper", "Replay"),
    ],
)
def test_registrations_and_helpers(sound, tmp_path, maker, old, new, code, name):
    report, _ = audit_edited(sound, tmp_path, maker, "", old, new)
    assert (code, name) in codes(report, "error")
    assert {found for found, _ in codes(report, "error")} == {code}


@pytest.mark.parametrize(("suffix", "schemas"), [("Everything", ()), ("_0", NATIVE)])
def test_todays_torchgen_has_only_its_true_faults(todays, suffix, schemas):
    path = todays.with_name(f"ADInplaceOrViewType{suffix}.cpp")
    registered = re.findall(r'm.impl\("(.*)"', path.read_text())
    report = audit(path, schemas=schemas)
    assert (len(report.results), report.summary["skipped"]) == (len(registered), 0)
    assert {f.subject: f.message for f in report.findings if f.severity == "error"} == {
        f"aten::{name}": f"does not bump {missed}, which it may write"
        for name, missed in UNRETURNED.items()
        if name in registered
    }
    assert {code for code, _ in codes(report, "warning", "note")} == {"missing-kernel"}
    if not schemas:
        assert ("missing-kernel", "aten::_fused_sgd_") in codes(report, "warning")


def test_an_operator_that_is_taken_out_whole(todays, tmp_path):
    text = re.sub(r'm.impl\("abs_",\s*\S*\s*\);', "", todays.read_text())
    text = re.sub(r"(?ms)^at::Tensor & abs_\(.*?^}", "", text)
    found = codes(audit(write(tmp_path, text, "layer.cpp")), "error")
    assert [each for each in found if each[0] != "missing-version-bump"] == [
        ("missing-kernel", "aten::abs_")
    ]


def test_without_schemas_drift_is_a_note(sound, tmp_path):
    text = sound["old"][0].replace("neg_outf", "gone_outf").replace('"neg.out"', '"gone.out"')
    report = audit(write(tmp_path, text, "layer.cpp"))
    assert (codes(report), report.summary) == ([], {"passed": 3, "failed": 0, "skipped": 1})
    assert codes(report, "note") == [
        ("drift", "aten"),
        ("drift", "aten"),
        ("drift", "aten::gone.out"),
    ]


def test_the_stored_layer_of_format_1_needs_no_schemas():
    report = audit(HERE.parent / "stored/layer-1.cpp")
    assert (codes(report), report.summary) == ([], {"passed": 4, "failed": 0, "skipped": 0})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: "", "registers no kernel"),
        (lambda text: text[:-3], "has no partner"),
        (lambda text: text.replace("format 1", "format 9"), "a later trueport"),
        (lambda text: text.replace("(kinds,", "(others,"), "no schema for any kernel of others"),
    ],
)
def test_refusals(sound, tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        audit(write(tmp_path, edit(sound["boxed"][0]), "layer.cpp"))


@given(data=st.data())
def test_damage_never_ends_in_a_traceback(sound, todays, data):
    text, schemas = sound[data.draw(st.sampled_from(["today", "old"]))]
    tokens = re.findall(r"\w+|\W", text)
    pieces = st.sampled_from(
        ["", "", ",", ";", "?", ":", "<", ">", "=", "()", "{}", "if", "return"]
    )
    for _ in range(12):
        place = data.draw(st.integers(0, len(tokens) - 1))
        tokens[place] = tokens[place] if tokens[place] in "()[]{}" else data.draw(pieces)
    try:
        report = audit(write(todays.parent, "".join(tokens), "damaged.cpp"), schemas=schemas)
    except InputError:
        return
    assert all(finding.line for finding in report.findings)


@pytest.mark.shared
def test_the_layer_of_2021(shared, tmp_path):
    folder = shared / "data/layer"
    answers = json.loads((folder / "answers.json").read_text())
    layer, schemas = folder / "InplaceOrViewTypeEverything.cpp", folder / "schemas/2021-file.txt"
    report = audit(layer, schemas=schemas)
    assert len(report.results) == answers["registrations"]
    kinds = "wrong-replay", "wrong-creation-tag", "missing-replay"
    defects = zip(kinds, answers["other_defects"], strict=True)
    wanted = [(code, name) for code, defect in defects for name in defect["operators"]]
    wanted += [("missing-version-bump", name) for name in answers["missing_version_bump"]]
    assert codes(report, "error", "warning", "note") == sorted((c, f"aten::{n}") for c, n in wanted)
    messages = {finding.subject: finding.message for finding in report.findings}
    for name, missed in answers["missing_version_bump"].items():
        assert f"bump {', '.join(missed)}, which" in messages[f"aten::{name}"]

    whole = audit(layer, schemas=[folder / f"schemas/aten-{v}.txt" for v in ("1.8.1", "1.9.0")])
    assert codes(whole, "error") == codes(report, "error")
    assert {("missing-kernel", f"aten::{n}") for n in answers["no_kernel"]} <= set(codes(whole))
    drifted = {name for _, name in codes(audit(layer), "note")}
    assert {f"aten::{name}" for name in answers["gone_in_2_13"]} <= drifted


@pytest.mark.shared
@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("name", ["2021-file", "vllm", "fbgemm", "torch-2.13-non-aten"])
def test_our_layer_for_real_schemas_audits_clean(shared, tmp_path, name, typed):
    schemas = shared / f"data/layer/schemas/{name}.txt"
    made = generate(schemas, tmp_path / "layer.cpp", namespace="_C", typed=typed)
    report = audit(tmp_path / "layer.cpp", schemas=schemas)
    assert (report.findings, report.summary) == ([], made.summary)
