"""The data that ATK hands to its plugins, under ATK's names. All of it is mutable."""

import enum
import math
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict


class _Config(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)


class InputCaseConfig(_Config):
    name: str | None = None
    type: str = "tensor"
    required: bool = True
    dtype: Any = None
    shape: Any = None
    range_values: Any = None
    backward: bool | None = False
    align_32B: bool | None = None
    outlier_values: Any = None

    def is_range_null(self) -> bool:
        return self.range_values in ("null", ["null"])

    def numel(self) -> int:
        return 0 if self.is_range_null() else int(math.prod(self.shape or ()))


Argument = InputCaseConfig | list[InputCaseConfig]


class StandardConfig(_Config):
    acc: Any = "default"
    perf: Any = "not_key"


class CaseConfig(_Config):
    id: int = 0
    default_seed: int | None = None
    name: str | None = None
    aclnn_name: str | None = None
    version: str | None = None
    expected_error_msg: str | None = None
    api: str = "pytorch"
    api_type: str = "function"
    aclnn_api_type: str = "aclnn_function"
    backward: bool = False
    standard: StandardConfig = StandardConfig.model_construct()
    outputs: Any = None
    inputs: list[Argument] = []
    method_inputs: list[Argument] | None = None
    tensor_input: InputCaseConfig | None = None
    is_boundary: bool = False

    @staticmethod
    def flatten_list(items: Iterable[Any] | None) -> list[Any]:
        return [
            leaf
            for item in items or ()
            for leaf in (CaseConfig.flatten_list(item) if isinstance(item, list) else [item])
        ]

    def is_backward(self) -> bool:
        return self.backward

    def get_input_data_config(
        self, index: int | None = None, name: str | None = None
    ) -> Argument | None:
        """`index` counts positional arguments only."""
        named = [(self.flatten_list([each])[0].name or "", each) for each in self.inputs]
        found = [each for key, each in named if key == (name or "")]
        return next(iter(found if name else found[index or 0 :]), None)


class InputDataset(_Config):
    args: Any = []
    kwargs: Any = {}
    method_args: Any = []
    method_kwargs: Any = {}
    tensor_args: Any = None
    require_grad: bool = False


class TaskType(str, enum.Enum):
    ACCURACY = "accuracy"
    ACCURACY_LOAD = "accuracy_load"
    ACCURACY_DC = "accuracy_dc"
    PERFORMANCE_E2E = "performance_e2e"
    PERFORMANCE_DEVICE = "performance_device"
    MEMORY_DEVICE = "memory_device"
    RUN = "run"

    def __str__(self) -> str:
        return self.value


class OutputData(_Config):
    dtype: Any = None
    shape: Any = None
    stride: Any = None


class TaskResult(_Config):
    case_config: Any = None
    name: str = "0"
    backend: str = "cpu"
    device_id: int = 0
    task_type: Any = [TaskType.ACCURACY]
    output_info_list: Any = []
    is_benchmark_task: bool = False
    is_get_output_task: bool = False


class AccuracyConfig(_Config):
    result: Any = False
    error_info: Any = None
    filename: Any = None
