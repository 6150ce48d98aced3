"""The `atk.*` names, and generator plugins."""

import json
import random
import sys
import textwrap
from pathlib import Path

import pytest

from trueport.atk.plugins.loader import Plugins
from trueport.cases import expand
from trueport.errors import InputError

EXAMPLE = Path(__file__).parents[2] / "examples/atk"
EXECUTOR = """
from atk.tasks.api_execute import register
from atk.tasks.api_execute.base_api import BaseApi
@register("key")
class Api(BaseApi): pass
"""
GENERATOR = """
import random
import numpy as np
from atk.case_generator.generator.generate_types import GENERATOR_REGISTRY
from atk.case_generator.generator.base_generator import CaseGenerator
from atk.configs.case_config import CaseConfig, InputCaseConfig
@GENERATOR_REGISTRY.register("gather_rows")
class Generator(CaseGenerator):
"""


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return str(path)


@pytest.fixture
def generated(tmp_path):
    def generated(body, **options):
        text = GENERATOR + textwrap.indent(textwrap.dedent(body), "    ")
        plugins = [write(tmp_path / "generator.py", text)]
        output = tmp_path / "c.json"
        generated.report = expand(EXAMPLE / "gather_rows.yaml", output, plugins=plugins, **options)
        return json.loads(output.read_text())

    return generated


def test_every_name_that_real_executors_import(tmp_path):
    text = """
import ctypes, torch_npu
from atk.common.log import Logger
from atk.common.utils import get_output_data_infos
from atk.configs.base_config import TaskType
from atk.configs.dataset_config import InputDataset
from atk.configs.results_config import TaskResult, OutputData, AccuracyConfig
from atk.tasks.api_execute.aclnn_base_api import AclnnBaseApi
from atk.tasks.api_execute.function_api import FunctionApi
from atk.tasks.api_execute.kernel_base_api import KernelBaseApi
from atk.tasks.backends.lib_interface.acl_wrapper import (AclFormat, TensorPtr, AclTensorStruct,
    AclTensor, nnopbase, AclDataType, AclTensorList, AclIntArray, Int64, aclnn, ascendcl,
    AclTensorlistStruct)
from atk.tasks.backends.lib_interface.acl_wrapper import *
from atk.tasks.dataset.base_dataset import OpsDataset
from atk.case_generator.generator.data_types import DATATYPE_REGISTRY
from atk.case_generator.generator.data_types.data_base import BaseDataType
Logger().get_logger().debug("loaded")
assert AclFormat.ACL_FORMAT_ND != AclFormat.ACL_FORMAT_FRACTAL_NZ
NULL = ctypes.POINTER(AclTensor)(), TensorPtr()
"""
    assert Plugins([write(tmp_path / "p.py", text + EXECUTOR)]).keys("executor") == ["key"]
    assert not {"atk", "atk.tasks", "torch_npu"} & sys.modules.keys()
    assert str(tmp_path) not in sys.path


def test_an_installed_atk_is_not_disturbed(tmp_path, monkeypatch):
    write(tmp_path / "atk/__init__.py", "")
    write(tmp_path / "atk/own.py", "")
    monkeypatch.syspath_prepend(tmp_path)
    import atk.own

    try:
        plugin = Plugins([write(tmp_path / "x/p.py", EXECUTOR)]).find("executor", "key", tmp_path)
        with plugin.running():
            assert sys.modules["atk"] is not atk
            assert "atk.own" not in sys.modules
        assert (sys.modules["atk"], sys.modules["atk.own"]) == (atk, atk.own)
        assert "atk.tasks" not in sys.modules
    finally:
        del sys.modules["atk"], sys.modules["atk.own"]


def test_a_folder_of_operators_with_one_key_and_one_helpers_name(tmp_path):
    for name in "ab":
        write(tmp_path / name / "helper.py", f"NAME = {name!r}")
        write(tmp_path / name / "executor.py", f"import helper{EXECUTOR}Api.name = helper.NAME")
    write(tmp_path / "broken.py", "import no_such_library  # register")
    write(tmp_path / "script.py", "raise SystemExit('not a plugin')")
    plugins = Plugins([str(tmp_path)])
    for name in "ab":
        assert plugins.find("executor", "key", tmp_path / name / "cases.json").kind.name == name
    with pytest.raises(InputError, match="is in both"):
        plugins.find("executor", "key", tmp_path / "cases.json")
    (failure,) = plugins.failures
    assert failure.endswith("No module named 'no_such_library' (line 1)")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x = 1", "registers nothing"),
        ("\n1 / 0", r"ZeroDivisionError.*\(line 2\)"),
        ("(", "Syntax"),
    ],
)
def test_a_bad_plugin(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        Plugins([write(tmp_path / "p.py", text)])
    assert "atk" not in sys.modules


def test_the_hooks_of_a_generator(generated):
    body = """
    def __init__(self, config):
        super().__init__(config)
        self.label = config.inputs[0].name
    def after_input_config(self, index, input_case):
        input_case.range_values[0] = -index
        return input_case
    def after_case_config(self, case_config):
        from atk.common.log import Logger
        table = case_config.get_input_data_config(name="table")
        table.shape = (np.int64(self.index), random.randint(1, 99), np.random.randint(1, 99))
        case_config.name = f"{self.label} {case_config.id} {table.numel() > 0}"
        case_config.standard.acc = "equal"
        case_config.inputs.append(InputCaseConfig(type="attr", dtype="float", range_values=np.inf))
        return case_config
    """
    state = random.getstate()
    cases = generated(body, extra_numbers=0)
    assert random.getstate() == state
    assert [case["inputs"][0]["shape"][0] for case in cases] == [1, 2, 3, 4, 5, 6]
    assert (cases[2]["name"], cases[2]["standard"]["acc"]) == ("table 2 True", "equal")
    values = [each["range_values"] for each in cases[0]["inputs"]]
    assert values == [[0, 2], [-1, 1000], [-2, 2], "inf"]
    assert generated(body, extra_numbers=0) == cases


def test_a_generator_that_makes_whole_cases(generated):
    cases = generated("""
    def _get_case_numbers(self):
        return 3
    def generate(self):
        x = InputCaseConfig(type="tensor", dtype="fp32", shape=[self.index], range_values=[0, 1])
        return CaseConfig(name="torch.abs", inputs=[x])
    """)
    assert [(c["id"], c["inputs"][0]["shape"]) for c in cases] == [(0, [1]), (1, [2]), (2, [3])]


def test_a_generators_errors(generated, tmp_path):
    hook = "def after_case_config(self, case):\n    "
    cases = generated(hook + "assert not case.is_boundary; return case")
    assert len(cases) == 6
    assert generated.report.findings[0].message.startswith("5 boundary cases are left out")
    with pytest.raises(InputError, match=r"case 0: .* raised IndexError.*\(line 10\)"):
        generated(hook + "case.inputs[9]")
    with pytest.raises(InputError, match="returned NoneType"):
        generated(hook + "pass")
    with pytest.raises(InputError, match=r"case 0: inputs\[0\].shape"):
        generated(hook + "case.inputs[0].shape = [-1]; return case")
    other = [write(tmp_path / "p.py", EXECUTOR)]
    with pytest.raises(InputError, match="no plugin registers the generator 'gather_rows'"):
        expand(EXAMPLE / "gather_rows.yaml", tmp_path / "c.json", plugins=other)
