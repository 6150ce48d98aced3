"""`--ray`, on a real cluster that listens on loopback only."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import case, tensor, write_cases

from trueport.check import check
from trueport.check.settings import Settings
from trueport.check.workers.user_files import user_files
from trueport.errors import InputError

ROOT = Path(__file__).parents[2]
KERNELS = ROOT / "tests/check/kernels"

KERNEL = """
import ctypes, os, signal, subprocess
from pathlib import Path
from helpers.tail import leave_tail

def lose_worker():
    parent = subprocess.check_output(["ps", "-o", "ppid=", "-p", str(os.getppid())])
    if b"ray::" in subprocess.check_output(["ps", "-o", "args=", "-p", parent.strip()]):
        os.kill(int(parent), signal.SIGKILL)
        os._exit(1)

def relu(x):
    with Path(TRACE).open("a") as trace:
        print(len(x), __file__, file=trace)
    if len(x) == 2:
        ctypes.string_at(0)
    if len(x) == 4 or (len(x) == 3 and not Path(TRACE + ".lost").exists()):
        Path(TRACE + ".lost").touch()
        lose_worker()
    return leave_tail(x) if len(x) > 8 else x.relu()
"""


@pytest.fixture(scope="module")
def cluster():
    """Runs trueport on it, and returns the report."""
    with tempfile.TemporaryDirectory() as home:
        # Without this file Ray asks each cloud's metadata service where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | {
            "HOME": home,
            "RAY_AUTH_MODE": "token",  # Ray's versions differ in their default
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means loopback only
        }
        command = [sys.executable, Path(__file__).with_name("head.py"), home]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, text=True, **pipes) as head:
            address = head.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield lambda *words, cwd: trueport(*words, "--ray", address, cwd=cwd, env=environment)


def trueport(*words, cwd, env=None):
    (cwd / "report.json").unlink(missing_ok=True)
    command = [sys.executable, "-m", "trueport", *map(str, words), "--json", "report.json"]
    run = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
    if run.returncode == 2:
        raise InputError(run.stderr)
    assert (cwd / "report.json").exists(), run.stderr
    return json.loads((cwd / "report.json").read_text())


def write_kernel(folder, *lengths):
    (folder / "ops/helpers").mkdir(parents=True)
    (folder / "ops/kernel.py").write_text(f"TRACE = {str(folder / 'trace')!r}{KERNEL}")
    (folder / "ops/helpers/tail.py").write_text(
        "def leave_tail(x):\n y = x.new_empty(x.shape)\n y[:8] = x[:8].relu()\n return y"
    )
    write_cases(folder / "cases.json", *(case("torch.relu", tensor([n])) for n in lengths))
    return "check", "cases.json", "--kernel", f"{folder}/ops/kernel.py:relu"


def test_the_findings_are_the_same_though_a_worker_is_killed(cluster, tmp_path):
    words = write_kernel(tmp_path, 1, 2, 5, 3, 9, 6, 11, 7)
    remote = cluster(*words, cwd=tmp_path)
    trace = (tmp_path / "trace").read_text().splitlines()
    assert not any(line.endswith(f" {tmp_path}/ops/kernel.py") for line in trace)  # copies ran
    assert len({line for line in trace if line.startswith("3 ")}) == 2  # on two workers
    assert [each["code"] for each in remote["findings"]] == ["crash", "unwritten-output"]
    assert remote == trueport(*words, cwd=tmp_path)


@pytest.mark.heavy
def test_answers_are_judged_alike(cluster):
    files = [f"examples/judge/{name}.py" for name in ("problem", "faulty", "sound")]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "examples", Path(folder, "examples"))
        remote = cluster("judge", *files, cwd=Path(folder))
        assert [each["verdict"] for each in remote["results"]] == ["wrong", "sound"]
        assert remote == trueport("judge", *files, cwd=Path(folder))


@pytest.mark.heavy
def test_a_case_that_always_takes_its_worker_along_is_a_finding(cluster, tmp_path):
    report = cluster(*write_kernel(tmp_path, 1, 4, 5), cwd=tmp_path)
    assert [each["status"] for each in report["results"]] == ["passed", "failed", "passed"]
    assert "lost its worker" in report["findings"][0]["message"]


@pytest.mark.heavy
def test_a_sweep_on_the_clusters_accelerators(cluster, tmp_path):
    words = "sweep", "--load", KERNELS / "toy_device.py", "--backend", "toy", "--op", "zero_"
    report = cluster(*words, cwd=tmp_path)
    assert report["summary"]["failed"] == 1
    assert report == trueport(*words, cwd=tmp_path)


@pytest.mark.heavy
def test_a_librarys_sweep_is_shrunk(cluster, tmp_path):
    words = "sweep", "--load", KERNELS / "library.py", "--op", "rounds_down", "--shrink", "small"
    report = cluster(*words, cwd=tmp_path)
    assert [Path(each).suffix for each in report["findings"][0]["saved"]] == [".json", ".py"]
    assert report == trueport(*words, cwd=tmp_path)


@pytest.mark.heavy
def test_plugins_travel(cluster, tmp_path):
    example = ROOT / "examples/atk"
    plugin = "--plugin", example / "plugins.py"
    trueport("cases", example / "gather_rows.yaml", *plugin, "-o", "cases.json", cwd=tmp_path)
    words = "check", "cases.json", *plugin, "--kernel", f"{example}/kernels.py:sound"
    report = cluster(*words, "--sample", 6, cwd=tmp_path)
    assert report["summary"]["passed"]
    assert report == trueport(*words, "--sample", 6, cwd=tmp_path)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--kernel", "absent.py:f"], "absent.py: no such file"),
        (["--backend", "npu"], "has no NPU"),
    ],
)
def test_bad_input_gets_one_line(cluster, tmp_path, words, message):
    write_cases(tmp_path / "cases.json", case("torch.relu", tensor([3])))
    with pytest.raises(InputError, match=rf"\Aerror: .*{message}.*\n\Z"):
        cluster("check", "cases.json", *words, cwd=tmp_path)


@pytest.mark.heavy
@pytest.mark.parametrize("fault", [False, True])
def test_shards_give_the_same_cache(cluster, tmp_path, fault):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 18]>
        test (float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1, -2, 3, 4}> {
            m = MatMul(x, w) r = Relu(m) y = Softmax(r) }""")
    onnx.save(model, tmp_path / "model.onnx")
    data = np.random.default_rng(0).standard_normal((203, 2), np.float32)
    data[[77, 190]] *= np.nan if fault else 9
    np.save(tmp_path / "data.npy", data)
    words = "int8", "calibrate", "model.onnx", "--data", "data.npy", "-o", "out.cache"
    remote = cluster(*words, cwd=tmp_path)
    cache = fault or (tmp_path / "out.cache").read_text()
    local = trueport(*words, cwd=tmp_path)
    assert remote["findings"][0] == local["findings"][0]
    assert fault or (cache, remote) == ((tmp_path / "out.cache").read_text(), local)


def test_a_wrong_address_is_refused():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no cluster answers"):
            check(ROOT / "examples/add.json", ray=f"127.0.0.1:{unused.getsockname()[1]}")
    with pytest.raises(InputError, match="write auto"):
        check(ROOT / "examples/add.json", ray="local")


def test_only_the_kernels_code_travels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wanted = "ops/kernel.py", "ops/late.py", "ops/gelu.cu", "mine/__init__.py", "mine/a/b.py"
    for name in (*wanted, "ops/unused.py", "ops/secrets.json", "mine/weights.pt", "train.py"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    Path("ops/kernel.py").write_text("import torch, mine.a\ndef f():\n from late import g")
    assert user_files(Settings(kernel="ops/kernel.py:f")) == set(map(Path, wanted))
