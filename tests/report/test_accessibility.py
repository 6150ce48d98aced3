"""axe-core's rules, on each kind of page."""

from pathlib import Path

import pytest
from browser import PHONE
from half_support import X, overflowing
from int8_networks import encoder, tokens
from int8_support import calibrated, write_cache
from report_support import halved, judged, long_sweep, named_everywhere

from trueport import check, half, int8, layer

pytestmark = pytest.mark.heavy

EXAMPLES = Path(__file__).parents[2] / "examples"


def of_check():
    return check.check(EXAMPLES / "softmax.json", kernel=f"{EXAMPLES}/softmax.py:faulty")


def of_explore():
    file = EXAMPLES / "matmul.py"
    return check.explore(f"{file}:faulty", "torch:mm", f"{file}:example", budget=30, keep=None)


def of_judge():
    folder = EXAMPLES / "judge"
    return check.judge(folder / "problem.py", [folder / "faulty.py", folder / "sound.py"])


def of_sweep():
    return check.sweep(["gelu*", "huber_loss*", "addmm.dtype"])


def of_watch():
    Path("script.py").write_text(
        "import torch\n"
        "@torch.library.custom_op('page::careless', mutates_args=())\n"
        "def careless(x: torch.Tensor) -> torch.Tensor: return x.relu_() + 1\n"
        "careless(torch.arange(-6.0, 6).view(3, 4)).sin()"
    )
    return check.watch("script.py", shrink=None)


def of_bisect():
    file = str(EXAMPLES / "fusion.py")
    return check.bisect(
        f"{file}:network",
        f"{file}:example",
        backend="compile:faulty",
        load=[file],
        forward_only=True,
    )


def of_layer_audit():
    layer.generate([EXAMPLES / "ops.cpp"], path := Path("layer.cpp"))
    path.write_text(path.read_text().replace("  increment_version(x);", ""))
    return layer.audit(path, schemas=[EXAMPLES / "ops.cpp"])


def of_int8_audit():
    ranges, _ = calibrated(model := encoder(Path.cwd()), tokens())
    cache = write_cache(Path("model.cache"), ranges | {"x": 0.1, "u": 1e6})
    return int8.audit(cache, model, tokens())


def of_int8_quantize():
    model = encoder(Path.cwd())
    return int8.quantize(model, "out.onnx", data=tokens(), effort="fast", min_cosine=0.99999)


def of_half():
    return half.convert(overflowing(Path.cwd()), "out.onnx", data=X, exclude="n")


def of_everything():
    return named_everywhere("a name")


QUICK = of_explore, of_layer_audit, halved, judged, of_everything
SLOW = (
    of_check,
    of_judge,
    of_sweep,
    long_sweep,
    of_watch,
    of_bisect,
    of_int8_audit,
    of_int8_quantize,
    of_half,
)


def violations(page):
    """Of any weight, and of best practice too."""
    from axe_playwright_python.sync_playwright import Axe

    found = Axe().run(page).response["violations"]
    return {each["id"]: [node["html"] for node in each["nodes"][:3]] for each in found}


@pytest.mark.parametrize(
    "make", [*(pytest.param(each, marks=pytest.mark.slice) for each in QUICK), *SLOW]
)
def test_axe_finds_nothing(show, make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = show(report := make())
    assert report.findings or report.results[0].verdict
    page.evaluate(
        "document.querySelectorAll('details:not([open]) summary').forEach((s) => s.click())"
    )
    assert violations(page) == {}
    page.emulate_media(color_scheme="dark")
    assert violations(page) == {}


@pytest.mark.slice
@pytest.mark.parametrize("make", [judged, of_everything])
def test_nor_on_a_phone_with_a_filter_set(show, make):
    page = show(make(), **PHONE)
    page.locator("#results .link").first.click()
    assert violations(page) == {}


@pytest.mark.slice
def test_axe_sees_a_fault_in_spite_of_the_pages_policy(show):
    page = show(judged())
    page.evaluate("document.querySelector('select').removeAttribute('aria-label')")
    assert "select-name" in violations(page)
