"""The path that cuda, npu and mps take, on a device written in Python."""

from support import KERNELS, attr, case, tensor, write_cases

from trueport.check import check

TOY = {"backend": "toy", "load": [str(KERNELS / "toy_device.py")]}
X = tensor([7, 13])


def test_a_devices_operators_are_checked(tmp_path):
    cases = [
        case("torch.add", X, X),
        case("torch.softmax", tensor([7, 13], "bf16"), attr(-1)),
        case("torch.Tensor.mul_", X, attr(2)),
        case("torch.ones", attr([3, 4])),
        case("torch.nn.Linear", X, api_type="method", method_inputs=[attr(13), attr(5)]),
        case("torch.sin", X),
        case("torch.Tensor.zero_", X),
    ]
    report = check(write_cases(tmp_path / "cases.json", *cases), **TOY)
    assert [each.status for each in report.results] == ["passed"] * 5 + ["skipped", "failed"]
    assert [(each.subject, each.code) for each in report.findings] == [
        ("aten::zero_", "layout-dependent"),
        ("aten::zero_", "out-of-bounds-write"),
        ("aten::sin", "unsupported"),
    ]


def test_workers_take_a_device_each(tmp_path):
    (tmp_path / "several.py").write_text(
        "import torch\ntorch.toy.device_count = lambda: 3\n"
        "torch.toy.set_device = lambda index: open(f'{__file__}.{index}', 'w').close()"
    )
    cases = write_cases(tmp_path / "cases.json", *[case("torch.relu", X)] * 5)
    load = [*TOY["load"], str(tmp_path / "several.py")]
    assert check(cases, backend="toy", load=load, jobs=4).summary["passed"] == 5
    assert sorted(each.suffix for each in tmp_path.glob("several.py.*")) == [".1", ".2"]


def leaves_the_device(x):
    return x.cpu().relu()


def skips_a_row(x):
    result = x.new_empty(x.shape)
    result[1:] = x[1:].relu()
    return result


def test_a_kernel_on_a_device(tmp_path):
    cases = write_cases(tmp_path / "cases.json", case("torch.relu", X))
    (finding,) = check(cases, kernel=f"{__file__}:leaves_the_device", **TOY).findings
    assert finding.message == "returned fp32 [7, 13] on cpu, not on toy:0"
    (finding,) = check(cases, kernel=f"{__file__}:skips_a_row", **TOY).findings
    assert (finding.code, finding.index) == ("unwritten-output", (0, 0))
