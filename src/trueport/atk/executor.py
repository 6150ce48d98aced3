"""ATK's life cycle of an executor: construct it, let it see the inputs, and call it."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from trueport.atk.plugins.bases import BaseApi
from trueport.atk.plugins.configs import CaseConfig, InputDataset, TaskResult
from trueport.atk.plugins.loader import Registered
from trueport.atk.plugins.seeding import seeded
from trueport.tensors.arguments import Named, filled


class Node(NamedTuple):
    """ATK's name for a backend, on which executors branch, and the device's number."""

    name: str = "cpu"
    number: int = 0

    @classmethod
    def of(cls, backend: str) -> "Node":
        with suppress(RuntimeError):
            device = torch.device(backend.rpartition("@")[2])
            name = {"cuda": "gpu", "meta": "cpu"}.get(device.type, device.type)
            return cls(name, device.index or 0)
        return HOST_NODE


HOST_NODE = Node()


class Executor:
    """One case's executor. `call` also has the `non_param` arguments, which only it sees."""

    def __init__(
        self,
        plugin: Registered,
        config: CaseConfig,
        call: Sequence[Named],
        seed: int,
        find_function: Callable[[], Any],
    ) -> None:
        self.plugin, self.call = plugin, list(call)
        self._config, self._seed, self._find_function = config, seed, find_function

    @property
    def sees_the_inputs(self) -> bool:
        return self.plugin.kind.init_by_input_data is not BaseApi.init_by_input_data

    def begin(
        self, tensors: Sequence[torch.Tensor], node: Node, number: int = 0
    ) -> tuple[BaseApi, InputDataset]:
        """What it draws here is the same on every node, and does not make the operator random."""
        task = _task(self._config.model_copy(), node)
        inputs = dataset(self.call, tensors)
        with self.plugin.running(), seeded(self._seed + number):
            instance = self.plugin.kind.__new__(self.plugin.kind)
            instance.find_function = self._find_function
            instance.__init__(task)
            instance.init_by_input_data(inputs)
        return instance, inputs

    def finish(self, instance: BaseApi, inputs: InputDataset) -> Any:
        with self.plugin.running():
            return instance(inputs, with_output=True)

    def moved(self, instance: BaseApi, node: Node) -> BaseApi:
        """A copy of an executor that has begun, as if it had on `node`."""
        moved = copy.copy(instance)
        moved.task_result = _task(self._config.model_copy(), node)
        moved.device, moved.device_id = node
        return moved


def dataset(call: Sequence[Named], tensors: Sequence[torch.Tensor]) -> InputDataset:
    return InputDataset(
        args=[filled(value, tensors) for name, value in call if not name],
        kwargs={name: filled(value, tensors) for name, value in call if name},
    )


def _task(config: CaseConfig, node: Node) -> TaskResult:
    is_precise = torch.get_default_dtype() == torch.float64
    return TaskResult(
        case_config=config, backend=node.name, device_id=node.number, is_benchmark_task=is_precise
    )
