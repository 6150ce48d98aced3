import os
import sys
import threading
import time
from functools import partial

import pytest
import torch
from exploring import coverage, double, drops_the_tail, errors, randn, search, the_error

from trueport.check.search.legal import learning
from trueport.check.workers import inheriting
from trueport.errors import InputError
from trueport.testing import explore

X = randn(4, 8)
TAIL = "wrong whenever `x.shape[1]` is not a multiple of 4"


def refuses(x):
    raise ValueError("not today")


def test_an_error_is_raised_with_its_condition():
    with pytest.raises(AssertionError, match=r"wrong whenever `x.shape\[1\]` is not a multiple"):
        explore(drops_the_tail, double, (X,), budget=10, keep=None)


def test_a_pass_says_what_was_varied_and_what_was_refused():
    def whole_blocks(x):
        if x.shape[-1] % 4:
            raise ValueError("pad it first")
        return x + x

    said = coverage(explore(whole_blocks, double, X, budget=30, keep=None))
    assert "`x.shape[0]` from " in said
    assert "ValueError: pad it first" in said


def test_the_same_seed_gives_the_same_report():
    first, again, other = (search(drops_the_tail, double, X, seed=n, budget=5) for n in (3, 3, 4))
    assert first.findings == again.findings != other.findings


def test_a_budget_of_0_judges_the_example_alone():
    assert search(drops_the_tail, double, X, budget=0).findings == []
    assert "[4, 7]" in the_error(search(drops_the_tail, double, randn(4, 7), budget=0)).message


@pytest.mark.parametrize(
    "limit",
    [{"pin": ["x.shape[-1]"]}, {"pin": "x"}, {"where": lambda x: x.shape[-1] % 4 == 0}],
    ids=["axis", "argument", "predicate"],
)
def test_what_is_ruled_out_convicts_nobody(limit):
    report = search(drops_the_tail, double, X, **limit)
    assert errors(report) == []
    assert ("`x.shape[0]` from" in coverage(report)) == (limit != {"pin": "x"})


def test_a_pinned_scalar_stays():
    def ignores_the_factor(x, factor=2.0):
        return x * 2

    pair = ignores_the_factor, lambda x, factor=2.0: x * factor
    assert "`factor`" in the_error(search(*pair, X)).message
    assert errors(search(*pair, X, pin=["factor"])) == []


def test_each_example_is_a_result_and_one_cause_is_one_finding():
    others = [((randn(3, 6),), {}), {"x": randn(2, 4)}]
    report = search(drops_the_tail, double, X, examples=others, budget=30)
    assert [each.status for each in report.results] == ["failed"] * 3
    assert the_error(report).message.startswith(TAIL)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"overwrites": ["y"]}, "overwrites.*y"),
        ({"batched": ["y"]}, "batched.*y"),
        ({"pin": ["y"]}, "pin y: name an axis"),
        ({"pin": ["y"], "budget": 0}, "pin y: name an axis"),
        ({"pin": ["x.shape[2]"]}, r"x is fp32 \[4, 8\]"),
        ({"precision": "half"}, "unknown name 'half'"),
        ({"budget": -1}, "budget"),
        ({"where": lambda x: False}, "false for the example"),
        ({"where": lambda: True}, "the predicate raised TypeError"),
        ({"reference": refuses}, "the reference does not take the example.*not today"),
        ({"kwargs": {"y": 1}}, "example"),
        ({"kernel": "ops.py:double"}, "kernel"),
    ],
)
def test_bad_input_is_named_in_one_line(options, words):
    usual = {"kernel": drops_the_tail, "reference": double, "args": (X,), "budget": 5}
    with pytest.raises(InputError, match=words) as raised:
        explore(**usual | options, keep=None)
    assert "\n" not in str(raised.value)


def test_a_kernel_that_refuses_its_own_example_does_not_pass():
    assert "not today" in the_error(search(refuses, double, X)).message


def rounds_in_place(x):
    return x.mul_(2).bfloat16().to(x.dtype)


@pytest.mark.trueport(precision="bf16", overwrites="x")
def test_the_marker_states_what_the_call_does_not():
    assert errors(search(rounds_in_place, double, X)) == []
    assert the_error(search(rounds_in_place, double, X, precision="tf32", budget=0)).code == (
        "wrong-values"
    )


def test_without_a_reference_a_sound_kernel_passes():
    assert "other inputs judged" in coverage(explore(double, None, X, budget=20, keep=None))


def test_without_a_reference_unwritten_memory_is_found():
    def leaves_the_tail(x):
        out, whole = torch.empty_like(x), x.shape[-1] // 4 * 4
        out[..., :whole] = x[..., :whole]
        return out

    error = the_error(search(leaves_the_tail, None, X))
    assert (error.code, error.message.startswith(TAIL)) == ("unwritten-output", True)


def test_without_a_reference_rows_that_mix_are_found_where_batched_is_stated():
    def mixes_long_batches(x):
        return x - x.mean() * (len(x) > 4)

    error = the_error(search(mixes_long_batches, None, X, batched=["x"], budget=5))
    assert error.message.startswith("wrong whenever `x.shape[0]` is over 4")


def test_a_crash_ends_only_a_worker():
    def aborts(x):
        return os.abort() if x.shape[-1] > 8 else x + x

    report = search(aborts, double, X[0])
    assert the_error(report).code == "crash"
    assert the_error(report).message.startswith("crashes whenever `x.shape[0]` is over 8")
    assert "20 other inputs" in coverage(report)


def test_without_a_reference_a_crash_is_no_silent_pass():
    with pytest.warns(UserWarning, match="killed by SIGABRT .*, so such inputs were left out"):
        explore(lambda x: x + x if x.shape[-1] == 8 else os.abort(), None, X, budget=2, keep=None)


def test_a_kernel_that_exits_has_refused(capfd):
    report = search(lambda x: x + x if x.shape[-1] == 8 else sys.exit(3), double, X, budget=10)
    assert "SystemExit: 3" in coverage(report)
    assert capfd.readouterr().err == ""


def test_a_hang_ends_only_a_worker():
    def hangs(x):
        time.sleep(600 * (x.numel() > 32))
        return x + x

    error = the_error(search(hangs, double, X[0].repeat(4), timeout=0.5))
    assert error.code == "timeout"
    assert error.message.startswith("hangs whenever `x.shape[0]` is over 32")


class _Halved(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 2)
    backward = staticmethod(lambda context, incoming: incoming)


class _Doubler:
    def __call__(self, x):
        return x + x


@pytest.mark.parametrize(
    ("kernel", "name"),
    [(partial(double), "double"), (_Halved.apply, "_Halved.apply"), (_Doubler(), "_Doubler")],
)
def test_a_kernel_has_the_same_name_in_every_run(kernel, name):
    assert search(kernel, double, X, budget=0).results[0].subject == name


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_grad_mode_hides_nothing(mode):
    with mode():
        report = search(lambda x: _Halved.apply(x), double, randn(4, 8).requires_grad_(), budget=5)
    assert the_error(report).code == "wrong-gradient"


class TestHuge:
    @pytest.fixture(autouse=True)
    def _lower(self, monkeypatch):
        monkeypatch.setattr(learning, "HUGE", 1 << 20)

    @staticmethod
    def wraps(x):
        return 2 * x.flatten()[torch.arange(x.numel()) % (1 << 20)].view(x.shape)

    @pytest.mark.parametrize("reference", [double, None])
    def test_an_offset_that_wraps_is_found(self, reference):
        error = the_error(search(self.wraps, reference, X, huge=True))
        assert error.code == "wrong-values"
        assert error.message.startswith("wrong when a tensor has more than 1,048,576 elements:")

    def test_a_sound_kernel_passes(self):
        report = search(lambda x: x + x, double, X, huge=True)
        assert (errors(report), "a huge input" in coverage(report)) == ([], True)

    def test_too_little_memory_is_said(self):
        report = search(self.wraps, double, X, huge=True, max_memory=1 << 20)
        assert "No huge input was tried: it needs --max-memory 1GiB" in coverage(report)

    def test_results_that_do_not_repeat_are_said(self):
        report = search(lambda x: x.sum(0), lambda x: x.sum(0), X, huge=True, budget=5)
        assert "No huge input was tried: the results do not repeat" in coverage(report)


class TestWithoutFork:
    @pytest.fixture(autouse=True)
    def _no_fork(self, monkeypatch):
        monkeypatch.setattr(inheriting, "_can_fork", lambda settings: False)

    @pytest.mark.filterwarnings("error")
    def test_the_kernel_goes_to_a_new_process(self):
        def aborts(x):
            return os.abort() if x.shape[-1] > 8 else x + x

        error = the_error(search(aborts, lambda x: x * 2, X[0], budget=5))
        assert error.message.startswith("crashes whenever `x.shape[0]` is over 8")

    def test_what_cannot_be_pickled_runs_here(self, tmp_path):
        lock = threading.Lock()

        def locked(x):
            with lock:
                return drops_the_tail(x)

        with pytest.warns(UserWarning, match="the kernel runs in this process") as caught:
            report = search(locked, double, X, budget=8, keep=tmp_path)
        assert the_error(report).message.startswith(TAIL)
        assert caught[0].filename.endswith("exploring.py")
