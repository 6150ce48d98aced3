"""What a run could not check is said, and so is where a kernel raised."""

import copy

import pytest
import torch
from support import case, tensor, write_cases

from trueport.check import check, watching
from trueport.testing import assert_kernel

FP8 = torch.float8_e4m3fn


def whole_blocks(x):
    if len(x) % 8:
        raise NotImplementedError
    return x.relu()


def looks_up(x):
    return {64: x}[len(x)]


@pytest.mark.parametrize(("allowed", "status"), [(False, 1), (True, 0)])
def test_a_run_that_skips_most_cases(tmp_path, allowed, status):
    cases = write_cases(tmp_path / "c.json", *(case("torch.relu", tensor([n])) for n in (8, 3, 5)))
    report = check(cases, kernel=f"{__file__}:whole_blocks", allow_skips=allowed, jobs=1)
    assert report.exit_status == status
    assert any(each.code == "mostly-skipped" for each in report.findings) != allowed


def test_operators_that_are_their_own_reference_and_placeholders(tmp_path):
    cases = [case(f"torch.{name}", tensor([1]), api_type="builds") for name in ("relu", "sin")]
    report = check(write_cases(tmp_path / "c.json", *cases), jobs=1)
    said = {each.code: each.message for each in report.findings}
    assert said["own-reference"].endswith("aten::relu, aten::sin")
    assert "builds" in said["placeholder-inputs"]


def test_an_exception_shows_its_line():
    line = looks_up.__code__.co_firstlineno + 1
    with pytest.raises(AssertionError, match=rf"KeyError: 3 at \S*test_no_quiet_pass.py:{line}\b"):
        assert_kernel(looks_up, torch.relu, torch.randn(3))


@pytest.mark.parametrize("dtype", [FP8, torch.float32])
def test_a_cached_result_shows_though_a_factor_would_not_change_it(dtype):
    def quantized(x):
        return (x.float() * 448 / x.float().abs().amax()).to(FP8)

    kept = {}
    x = torch.randn(131, generator=torch.Generator().manual_seed(0)).to(dtype)
    with pytest.raises(AssertionError, match="stateful"):
        assert_kernel(lambda x: copy.deepcopy(kept.setdefault(0, quantized(x))), quantized, x)


def test_float4_is_compared_as_bytes():
    packed, x = torch.float4_e2m1fn_x2, torch.arange(64, dtype=torch.uint8)
    assert_kernel(
        lambda x: x.view(torch.uint8) & 7, lambda x: x.view(torch.uint8) % 8, x.view(packed)
    )
    with pytest.raises(AssertionError, match="the byte 0x8, got the byte 0x0"):
        assert_kernel(lambda x: (x & 7).view(packed), lambda x: (x & 15).view(packed), x)


def test_it_stays_the_compiled_code_that_is_checked():
    def gate(a, b):
        return a * b.sigmoid()

    def doubles_gradients(graph, examples):
        return lambda *inputs: [2 * each - each.detach() for each in graph(*inputs)]

    arguments = torch.randn(7, 33, requires_grad=True), torch.randn(7, 33)
    with pytest.warns(UserWarning), pytest.raises(AssertionError, match="wrong-gradient"):  # noqa: PT030
        assert_kernel(torch.compile(gate, backend=doubles_gradients), gate, *arguments)


def test_watch_sees_a_triton_op_in_compiled_code():
    @torch.library.triton_op("quiet::halve", mutates_args=())
    def halve(x: torch.Tensor) -> torch.Tensor:
        result = torch.empty_like(x)
        result[1:] = x[1:] / 2
        return result

    step = torch.compile(lambda x: halve(x.sin()), backend="aot_eager", fullgraph=True)
    with watching(shrink=None) as watcher:
        step(torch.randn(4, 8))
    errors = [each for each in watcher.report.findings if each.severity == "error"]
    assert [(each.subject, each.code) for each in errors] == [("quiet::halve", "unwritten-output")]
