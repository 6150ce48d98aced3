"""ATK's life cycle of an executor: construct it, let it see the inputs, and call it."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch

from trueport.cases.draw import generator
from trueport.cases.model import Argument, Case
from trueport.cases.plugins.bases import BaseApi
from trueport.cases.plugins.configs import CaseConfig, InputDataset, TaskResult
from trueport.cases.plugins.loader import Registered
from trueport.cases.plugins.seeding import seeded
from trueport.cases.ranges import Choice
from trueport.check.operators.arguments import Arguments
from trueport.check.operators.matching import Named, Slot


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
        return HOST


HOST = Node()


class Executor:
    """One case's executor. `call` also has the `non_param` arguments, which are in `hints`."""

    def __init__(
        self, plugin: Registered, case: Case, arguments: Arguments, find_function: Callable[[], Any]
    ) -> None:
        self.plugin, self._find_function = plugin, find_function
        self._config = CaseConfig.of(case)
        self._seed = int(generator(*arguments.keys).integers(2**31))
        parameters = iter(arguments.call)
        self.call: list[Named] = []
        self.hints: set[str] = set()
        for argument in case.inputs:
            if argument.members[0].dtype == "non_param":
                self.call.append((argument.name, self._text(argument)))
                self.hints.add(argument.name)
            else:
                self.call.append(next(parameters))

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
        twin = copy.copy(instance)
        twin.task_result = _task(self._config.model_copy(), node)
        twin.device, twin.device_id = node
        return twin

    def _text(self, argument: Argument) -> Any:
        choices = [member.range_values for member in argument.members]
        texts = [e.items[self._seed % len(e.items)] for e in choices if isinstance(e, Choice)]
        return texts if argument.is_sequence else texts[0]


def dataset(call: Sequence[Named], tensors: Sequence[torch.Tensor]) -> InputDataset:
    return InputDataset(
        args=[filled(value, tensors) for name, value in call if not name],
        kwargs={name: filled(value, tensors) for name, value in call if name},
    )


def filled(value: Any, tensors: Sequence[torch.Tensor]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(filled(member, tensors) for member in value)
    if type(value) is dict:
        return {key: filled(member, tensors) for key, member in value.items()}
    return tensors[value.index] if isinstance(value, Slot) else value


def _task(config: CaseConfig, node: Node) -> TaskResult:
    is_precise = torch.get_default_dtype() == torch.float64
    return TaskResult(
        case_config=config, backend=node.name, device_id=node.number, is_benchmark_task=is_precise
    )
