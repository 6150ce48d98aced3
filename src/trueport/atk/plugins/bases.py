"""The classes that plugins derive from, and the helpers that they call, under ATK's names."""

import logging
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trueport.atk.plugins.configs import (
    AccuracyConfig,
    CaseConfig,
    InputDataset,
    OutputData,
    TaskResult,
)


class BaseApi:
    """An executor. `device` is ATK's name of a backend, such as cpu, gpu or npu."""

    # The function that the case names. Whoever runs the executor looks it up.
    find_function: Callable[[], Any]

    def __init__(self, task_result: TaskResult) -> None:
        self.task_result = task_result
        self.device, self.device_id = task_result.backend, task_result.device_id
        self.api_name = task_result.case_config.name
        self.output = task_result.case_config.outputs

    def init_by_input_data(self, input_data: InputDataset) -> Any:
        """May change the inputs before the call."""

    def __call__(self, input_data: InputDataset, with_output: bool = False) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no __call__")

    @staticmethod
    def change_data_dtype(data: Any, from_dtype: Any, to_dtype: Any) -> Any:
        def change(value: Any) -> Any:
            return BaseApi.change_data_dtype(value, from_dtype, to_dtype)

        if isinstance(data, dict):
            return {key: change(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return (list if isinstance(data, list) else tuple)(map(change, data))
        return data.to(to_dtype) if hasattr(data, "to") and data.dtype == from_dtype else data


class FunctionApi(BaseApi):
    """Calls the function that the case names, which is looked up and never evaluated."""

    def __call__(self, input_data: InputDataset, with_output: bool = False) -> Any:
        inputs = self.task_result.case_config.flatten_list(self.task_result.case_config.inputs)
        hidden = {each.name for each in inputs if each.dtype == "non_param"}
        kwargs = {name: value for name, value in input_data.kwargs.items() if name not in hidden}
        result = self.find_function()(*input_data.args, **kwargs)
        if self.output is None:
            return result
        return (input_data.args if isinstance(self.output, int) else kwargs).__getitem__(
            self.output
        )


class CaseGenerator:
    """`index` counts from 1, so the current case is one less."""

    # Whoever runs the generator sets these two.
    default_cases: Iterator[CaseConfig]
    default_count: int

    def __init__(self, config: Any) -> None:
        self.config = config
        self.index = 0

    def _get_case_numbers(self) -> int:
        return self.default_count

    def generate(self) -> CaseConfig:
        case = next(self.default_cases)
        for index, drawn in enumerate(case.inputs):
            repaired = self.after_input_config(index, drawn)
            case.inputs[index] = drawn if repaired is None else repaired
        return self.after_case_config(case)

    def after_input_config(self, index: int, input_case: Any) -> Any:
        return input_case

    def after_case_config(self, case_config: CaseConfig) -> CaseConfig:
        return case_config


class BaseAccuracyCompare:
    def __init__(self, config: Any = None, *args: Any, **kwargs: Any) -> None:
        self.config = self.case_config = config

    def compute_accuracy_result(
        self, local_output: Any, remote_output: Any, data_file: str
    ) -> AccuracyConfig:
        """Local is the output under test, and remote the reference's."""
        raise NotImplementedError(f"{type(self).__name__} has no compute_accuracy_result")


class BaseDataType:
    """It can be imported and registered, but data is never drawn through it."""

    def __init__(self, config: Any) -> None:
        self.config = config


class OpsDataset:
    @staticmethod
    def seed_everything(seed: int = 1234) -> None:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        if torch := sys.modules.get("torch"):
            torch.manual_seed(seed)


class Logger:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def get_logger(self) -> logging.Logger:
        return logging.getLogger("trueport.plugin")


def get_output_data_infos(outputs: Any) -> list[Any]:
    return [
        get_output_data_infos(each)
        if isinstance(each, list | tuple)
        else OutputData(dtype=str(each.dtype), shape=list(each.shape), stride=list(each.stride()))
        for each in (outputs if isinstance(outputs, list | tuple) else [outputs])
    ]
