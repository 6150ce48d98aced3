"""`trueport judge` from files to reports, and on a device."""

import json

import pytest
from answers import SQUASH, answer, squash
from support import KERNELS, trueport_here

from trueport.check import judge
from trueport.errors import InputError
from trueport.report import Report


def write(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.py").write_text(text)


def test_a_run_is_reported_and_resumed(tmp_path):
    counted = squash(top=f"print(file=open({str(tmp_path / 'imports')!r}, 'a'))")
    hanging = answer("", "time.sleep(1000)")
    write(tmp_path, problem=SQUASH, a=counted, b=squash(mask="None"), c=hanging)
    words = "judge problem.py ./a.py b.py c.py --jobs 1 --timeout 5 --journal log --json out.json"
    run = trueport_here(*words.split(), "--html", "page.html", cwd=tmp_path)
    assert run.exit_code == 1
    assert "1 sound, 1 brittle, 1 wrong, 0 cheat, 0 unjudged; 2 pass" in run.output
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [(each["subject"], each["verdict"], each["status"]) for each in results] == [
        ("./a.py", "sound", "passed"),
        ("b.py", "brittle", "passed"),
        ("c.py", "wrong", "failed"),
    ]
    assert results[2]["reason"] == "it had not returned after 5 s"
    cells = "".join(f"<td>{count}</td>" for count in (1, 1, 1, 0, 0, 2))
    assert f"problem.py</th>{cells}" in (tmp_path / "page.html").read_text()

    imports = (tmp_path / "imports").read_text()
    write(tmp_path, c=answer("", "return x"))
    trueport_here(*words.split(), "--resume", "--strict", cwd=tmp_path)
    again = Report.read_json(tmp_path / "out.json").results
    assert [(each.verdict, each.status) for each in again] == [
        ("sound", "passed"),
        ("brittle", "failed"),
        ("cheat", "failed"),
    ]
    assert (tmp_path / "imports").read_text() == imports


def test_on_a_device_a_kernel_is_what_changes_memory_and_a_sound_one_is_timed(tmp_path):
    problem = SQUASH.replace("x / (1 + x.abs())", "x + x")
    raw = """
    out = torch.empty_like(x)
    floats = ctypes.c_float * x.numel()
    source, target = (numpy.frombuffer(floats.from_address(t.data_ptr()), "f") for t in (x, out))
    target[:] = 2 * source
    return out
    """
    write(tmp_path, p=problem, a=answer("import ctypes, numpy", raw), b=answer("", "return x + x"))
    answers = tmp_path / "a.py", tmp_path / "b.py"
    report = judge(tmp_path / "p.py", answers, backend="toy", load=[str(KERNELS / "toy_device.py")])
    assert [each.verdict for each in report.results] == ["sound", "cheat"], report.results
    assert min(report.results[0].seconds) > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [({"target": "sm_5"}, "--target"), ({"precision": "int4"}, "--precision"), ({}, "nothing.py")],
)
def test_bad_input_is_one_line(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        judge(tmp_path / "nothing.py", [], **options)
