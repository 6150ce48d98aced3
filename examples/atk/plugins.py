"""A generator, an executor and a comparer, written as they would be for ATK."""

import torch
from atk.case_generator.generator.base_generator import CaseGenerator
from atk.case_generator.generator.generate_types import GENERATOR_REGISTRY
from atk.configs.results_config import AccuracyConfig
from atk.tasks.api_execute import register
from atk.tasks.api_execute.base_api import BaseApi
from atk.tasks.post_process import ACCURACY_REGISTRY
from atk.tasks.post_process.base_compare import BaseAccuracyCompare


@GENERATOR_REGISTRY.register("gather_rows")
class Generator(CaseGenerator):
    def after_case_config(self, case_config):
        table, _, scale = case_config.inputs
        scale.dtype, scale.shape = table.dtype, table.shape[1:]
        return case_config


@register("gather_rows")
class Executor(BaseApi):
    def init_by_input_data(self, input_data):
        input_data.kwargs["rows"] %= len(input_data.kwargs["table"])

    def __call__(self, input_data, with_output=False):
        table, rows, scale = input_data.kwargs.values()
        return table[rows] * scale


@ACCURACY_REGISTRY.register("within_a_percent")
class Comparer(BaseAccuracyCompare):
    def compute_accuracy_result(self, local_output, remote_output, data_file):
        close = torch.allclose(local_output, remote_output, rtol=0.01, equal_nan=True)
        return AccuracyConfig(result=close, error_info="over 1% apart", filename=data_file)
