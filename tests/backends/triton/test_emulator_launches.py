"""Launching, autotuning, and compiling for a target."""

import inspect
import os
import runpy
import subprocess
import sys
import threading
import weakref

import pytest
import torch

pytest.importorskip("triton")

import triton
import triton.language as tl
from torch.overrides import TorchFunctionMode

from trueport.backends.triton import private
from trueport.backends.triton.launching import compiling, emulating, observing
from trueport.backends.triton.log import CannotEmulateError, FaultError
from trueport.errors import InputError
from trueport.torch_private import Intercept, version_of


def meta(*shape):
    return torch.empty(shape, dtype=torch.float16, device="meta")


@triton.jit
def add(x, y, unused, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 4, "too small")
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(y + at, tl.load(x + at, mask=at < n), mask=at < n)


def tuned(*blocks, **settings):
    configs = [triton.Config({"BLOCK": block}) for block in blocks]
    kernel = triton.heuristics({"unused": lambda named: None})(add)
    kernel = triton.autotune(configs, key=["n"], **settings)(kernel)

    def launch(x, y):
        kernel[lambda named: [triton.cdiv(len(x), named["BLOCK"])]](x, y, n=len(x))
        return kernel.best_config.kwargs["BLOCK"]

    return launch


def test_a_launch_is_reported_from_any_thread_to_the_innermost_context():
    events, tensors = [], [torch.ones(9) for _ in range(3)]
    with emulating(after=pytest.fail), emulating(before=events.append, after=events.append):
        thread = threading.Thread(target=add[(2,)], args=(*tensors, 9, 8))
        thread.start()
        thread.join()
    name, launch = events
    assert (name, launch.grid, launch.longest_block) == ("add", (2, 1, 1), 8)
    assert [len(each) for each in (launch.tensors, launch.read, launch.written)] == [3, 2, 1]
    assert launch.written[0] is tensors[1]


def test_reporting_without_running(monkeypatch):
    launches, y = [], torch.zeros(4)
    monkeypatch.setattr(private, "stock_launch", lambda *args, **kwargs: launches.append("real"))
    for context in emulating(runs=False, after=launches.append), observing(None, launches.append):
        with context:
            add[(1,)](torch.ones(4), y, None, 4, 4)
    assert [getattr(each, "kernel", each) for each in launches] == ["add", "real", "add"]
    assert not y.any()


@triton.jit
def erf(x):
    tl.store(x, tl.erf(tl.load(x)))


def test_torch_sees_nothing_of_a_launch():
    class Watch(TorchFunctionMode):
        def __torch_function__(self, func, *rest, **more):
            pytest.fail(str(func))

    x = torch.ones(1, requires_grad=True)
    with Intercept(lambda *call: pytest.fail(str(call))), Watch(), emulating():
        erf[(1,)](x)
    assert (x.item(), version_of(x)) == (pytest.approx(0.8427008), 0)


def test_a_launch_keeps_no_tensor_alive():
    with emulating():
        add[(2,)](x := torch.ones(8), x.clone(), None, 8, 4)
        reference = weakref.ref(x)
        del x
        assert reference() is None


def test_the_configuration_is_chosen_and_one_that_fails_an_assertion_is_passed_over():
    launch, launches, chosen = tuned(4, 2, 8), [], []
    for index in range(4):
        with emulating(configuration=index, after=launches.append) as log:
            chosen.append(launch(torch.ones(9), y := torch.zeros(9)))
        assert (log.faults, log.configurations, y.sum()) == ([], 3, 9)
    assert chosen == [4, 8, 8, 4]
    assert launches[0].configuration == "BLOCK=4, num_warps=4"
    with emulating() as log, pytest.raises(triton.CompilationError):
        tuned(1, 2)(y, y)
    (fault,) = log.faults
    assert fault.message.endswith("static_assert fails. too small")


def test_reset_to_zero_works_in_the_first_call_only():
    launch, x, y = tuned(4, 8, reset_to_zero=["y"]), torch.ones(4), torch.ones(4)
    with emulating():
        for expected in 1, 2:
            launch(x, y)
            assert y[0] == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 2), ({"reset_to_zero": ["y"]}, 1), ({"restore_value": ["y"]}, 1)],
)
def test_a_rehearsal_spoils_what_benchmarks_would(settings, expected):
    with emulating(rehearses=True):
        tuned(4, 8, **settings)(torch.ones(4), y := torch.zeros(4))
    assert y[0] == expected


@pytest.mark.parametrize(
    ("keywords", "line", "cause"),
    [
        ({"BLOCK": 6}, 3, "arange's range must be a power of 2"),
        ({"BLOCK": 8, "num_warps": 3}, 1, "num_warps must be a power of 2"),
        ({"BLOCK": 8, "block": 8}, 1, "Keyword argument block was specified but unrecognised"),
    ],
)
def test_what_the_compiler_refuses(keywords, line, cause):
    x, errors = torch.ones(8), (triton.CompilationError, AssertionError, KeyError)
    with emulating() as log, pytest.raises(errors):
        add[(1,)](x, x, x, 8, **keywords)
    place = f"test_emulator_launches.py:{inspect.getsourcelines(add.fn)[1] + line}"
    assert [each.message for each in log.faults] == [
        f"add does not compile for sm_90 at {place}: {cause}"
    ]


def test_limits_of_the_grid():
    x = torch.ones(8)
    with emulating() as log:
        add[(0,)](x, x, x, 8, 8)
        with pytest.raises(TypeError):
            add[(1.0,)](x, x, x, 8, 8)
        with pytest.raises(FaultError, match="axis 1 of its grid has 65536 programs"):
            add[(1, 65536)](x, x, x, 8, 8)
    assert (len(log.faults), x.sum()) == (1, 8)


@triton.jit(debug=True)
def odd(x, way):
    tl.device_print("way", way)
    tl.device_assert(way != 2, "not two")
    if way == 3:
        tl.store(x, tl.inline_asm_elementwise("what.f32 $0;", "=r", [], tl.float32, True, 1))


def test_print_assert_and_what_cannot_be_emulated(capsys):
    with emulating() as log:
        odd[(1,)](torch.ones(1), 0)
        assert capsys.readouterr().out == "pid (0, 0, 0) way:  0\n"
        with pytest.raises(RuntimeError, match=r"assert triggered at .*: not two"):
            odd[(1,)](torch.ones(1), 2)
        with pytest.raises(CannotEmulateError, match="odd cannot be emulated") as raised:
            odd[(1,)](torch.ones(1), 3)
    assert (log.faults, log.obstacles) == ([], [str(raised.value)])
    with compiling() as log, pytest.raises(private.PTXASError):
        odd[(1,)](torch.ones(1), 3)
    assert "ptxas says" in log.faults[0].message


SOURCE = """
import triton, triton.language as tl
function = tl.{}
@triton.jit
def kernel(x):
    tl.store(x, function(tl.load(x)))
    tl.store(x + 1, 0)
"""


def test_the_cache_tells_kernels_apart_and_names_the_right_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    for name, function, expected in ("a", "floor", 1), ("b", "ceil", 2), ("é", "floor", 1):
        (path := tmp_path / f"{name}.py").write_text(SOURCE.format(function))
        with emulating() as log:
            runpy.run_path(str(path))["kernel"][(1,)](x := torch.tensor([1.5]))
        assert x == expected
        assert log.faults[0].message.endswith(f" at {name}.py:7")
    assert len(list(tmp_path.glob("trueport/*"))) == 2


@pytest.mark.heavy
def test_the_interpreter_s_variable_is_ignored(tmp_path):
    start = "from trueport.backends.triton.launching import prepare; prepare(); import torch"
    end = "kernel[(1,)](x := torch.tensor([1.5])); print(x.item())"
    (path := tmp_path / "script.py").write_text(start + SOURCE.format("sigmoid") + end)
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run([sys.executable, path], env=environment, capture_output=True, text=True)
    assert (done.stdout[:5], done.stderr) == ("0.817", "")


def test_an_untested_triton_gets_a_word(monkeypatch):
    monkeypatch.setattr(private, "VERSION", "4.0.0")
    monkeypatch.delattr(triton.JITFunction, "_pack_args")
    with (
        pytest.warns(match="tested with Triton 3.6 and 3.9"),
        pytest.raises(InputError, match="_pack_args"),
    ):
        private.take_over(None, None, None)


def test_an_unknown_target():
    with pytest.raises(InputError, match="choose one of sm_80"):
        compiling("hopper")


@triton.jit
def staged(x, y, n, STAGES: tl.constexpr):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    total = tl.zeros([64, 64], tl.float32)
    for k in tl.range(n, num_stages=STAGES):
        total = tl.dot(tl.load(x + k * 4096 + at), tl.load(y + k * 4096 + at), total)
    tl.store(y + at, total)


def test_too_much_shared_memory_is_a_fault_if_no_configuration_fits():
    x, launches = meta(16, 64, 64), []
    with compiling("sm_86") as log, pytest.raises(triton.OutOfResources):
        staged[(1,)](x, x, 16, 8)
    assert log.faults[0].message.endswith("bytes of shared memory, and the limit is 101376")
    configs = [triton.Config({"STAGES": stages}) for stages in (8, 1)]
    with compiling("sm_86", launches.append) as log:
        triton.autotune(configs, key=[])(staged)[(1,)](x, x, 16)
    assert (log.faults, [each.configuration[:8] for each in launches]) == ([], ["STAGES=1"])


@triton.jit
def rows(x, y, width, WAY: tl.constexpr):
    row, lanes = tl.program_id(0), tl.arange(0, 128)
    if WAY != "narrow":
        row = row.to(tl.int64)
    pointers = x + row * width + lanes
    for start in range(0, width, 128):
        mask = start + lanes < width + (WAY == "overread")
        values = tl.load(pointers, mask=mask, other=0)
        pointers += 128
        tl.store(y + (row.to(tl.int32) * 0x3779B1F & 63), tl.sum(values))  # a hash may wrap
        if tl.sum(values) > 0:
            tl.store(y + 64, 0)
        tl.store(y + lanes, values, mask=values > 0)


@pytest.mark.parametrize(
    ("way", "count", "expected"),
    [
        ("narrow", 2**11, []),
        ("narrow", 2**12, ["offset-overflow"]),
        ("narrow", 5000, ["offset-overflow"]),
        ("wide", 2**12, []),
        ("overread", 2**12, ["out-of-bounds-read"]),
    ],
)
def test_addresses_at_full_size(way, count, expected):
    with compiling() as log:
        rows[(count,)](meta(count, 10**6 + 1), meta(64), 10**6 + 1, way)
    assert [each.kind for each in log.faults] == expected
