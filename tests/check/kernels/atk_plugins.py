"""Executors and comparers in the styles that ATK's users write. Only `--plugin` can import this."""

import numpy as np
import torch
from atk.configs.results_config import AccuracyConfig
from atk.tasks.api_execute import register
from atk.tasks.api_execute.aclnn_base_api import AclnnBaseApi
from atk.tasks.api_execute.base_api import BaseApi
from atk.tasks.api_execute.function_api import FunctionApi
from atk.tasks.dataset.base_dataset import OpsDataset
from atk.tasks.post_process import ACCURACY_REGISTRY
from atk.tasks.post_process.base_compare import BaseAccuracyCompare


@register("on_the_c_side")
class OnTheCSide(AclnnBaseApi):
    pass


@register("seeding_relu")
class SeedingRelu(BaseApi):
    def __init__(self, task_result):
        super().__init__(task_result)
        self.case = task_result.case_config

    def __call__(self, input_data, with_output=False):
        from atk.common.log import Logger

        Logger().get_logger().debug(self.case.id)
        OpsDataset.seed_everything()
        return input_data.kwargs["x"].relu() if with_output else None


@register("wide_matmul")
class WideMatmul(BaseApi):
    def __call__(self, input_data, with_output=False):
        x, y = self.change_data_dtype(input_data.args, torch.float16, torch.float32)
        return x @ y


@register("widened_on_the_cpu")
class WidenedOnTheCpu(BaseApi):
    def init_by_input_data(self, input_data):
        if self.device == "cpu":
            input_data.args = [each.float() for each in input_data.args]

    def __call__(self, input_data, with_output=False):
        return torch.matmul(*input_data.args)


@register("numpy_relu")
class NumpyRelu(BaseApi):
    def __call__(self, input_data, with_output=False):
        return np.maximum(input_data.kwargs["x"].numpy(), 0)


@register("doubles_in_place")
class DoublesInPlace(BaseApi):
    def __call__(self, input_data, with_output=False):
        return input_data.kwargs["x"].mul_(2)


@register("doubles_a_copy")
class DoublesACopy(BaseApi):
    def __call__(self, input_data, with_output=False):
        return input_data.kwargs["x"] * 2


@register("doubles_silently")
class DoublesSilently(BaseApi):
    def __call__(self, input_data, with_output=False):
        input_data.kwargs["x"].mul_(2)


@register("uses_scratch")
class UsesScratch(BaseApi):
    def __call__(self, input_data, with_output=False):
        return input_data.kwargs["x"].add_(input_data.kwargs["x"]).sum(-1)


@register("positive_log")
class PositiveLog(BaseApi):
    def init_by_input_data(self, input_data):
        input_data.kwargs["x"] = input_data.kwargs["x"].abs() + 1

    def __call__(self, input_data, with_output=False):
        return input_data.kwargs["x"].log()


@register("triangular")
class Triangular(BaseApi):
    def init_by_input_data(self, input_data):
        input_data.args[0].tril_()

    def __call__(self, input_data, with_output=False):
        return torch.matmul(*input_data.args)


@register("softmax_backward")
class SoftmaxBackward(BaseApi):
    """The kernel gets the forward result, while this goes back to the input that it kept."""

    def init_by_input_data(self, input_data):
        self.x = input_data.kwargs["y"].clone().requires_grad_()
        input_data.kwargs["y"] = self.x.detach().softmax(-1)

    def __call__(self, input_data, with_output=False):
        self.x.softmax(-1).backward(input_data.kwargs["grad"])
        return self.x.grad


@register("keeps_a_copy")
class KeepsACopy(BaseApi):
    def init_by_input_data(self, input_data):
        self.x = input_data.kwargs["x"].float() + 0

    def __call__(self, input_data, with_output=False):
        return self.x.relu()


@register("from_a_spec")
class FromASpec(BaseApi):
    def init_by_input_data(self, input_data):
        size = int(input_data.kwargs.pop("case_spec"))
        dtype = input_data.kwargs.pop("marker").dtype
        input_data.args = [torch.randn(5, size).to(dtype), torch.randn(size, 9).to(dtype)]

    def __call__(self, input_data, with_output=False):
        return torch.matmul(*input_data.args)


@register("random_weights")
class RandomWeights(BaseApi):
    def __call__(self, input_data, with_output=False):
        OpsDataset.seed_everything(3)
        return input_data.kwargs["x"] * torch.rand(input_data.kwargs["x"].shape)


@register("branches")
class Branches(BaseApi):
    def __call__(self, input_data, with_output=False):
        x = input_data.kwargs["x"]
        if self.device == "cpu":
            output = x * 2
        elif self.device == "toy" and x.dim() > 1:
            output = (x + x if len(x) > 1 else x + 2).cpu()
        return output


@register("prepares_by_device")
class PreparesByDevice(BaseApi):
    def init_by_input_data(self, input_data):
        if self.device != "cpu":
            input_data.kwargs["x"].neg_()

    def __call__(self, input_data, with_output=False):
        return input_data.kwargs["x"] * (2 if self.device == "cpu" else -2)


@register("named_function")
class NamedFunction(FunctionApi):
    def init_by_input_data(self, input_data):
        input_data.kwargs["dim"] %= input_data.args[0].dim()


@ACCURACY_REGISTRY.register("within")
class Within(BaseAccuracyCompare):
    def compute_accuracy_result(self, local_output, remote_output, data_file):
        excess = (local_output - remote_output).max()
        limit = self.config.standard.acc["within"]["limit"]
        return AccuracyConfig(result=excess <= limit, error_info=f"{data_file}: {excess:.1f} over")
