"""The backend that runs code for CUDA on the host, and its Triton kernels in the emulator."""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import torch

from trueport.backends.base import Backend
from trueport.backends.pretence import pretending_cuda
from trueport.backends.triton.log import Launch, Log
from trueport.errors import InputError

Bounds = Callable[[torch.Tensor], tuple[int, int] | None]


@dataclass(frozen=True)
class Schedule:
    """What a GPU, or the autotuner, is free to choose."""

    backwards: bool = False  # the order of the programs
    configuration: int = 0
    poison: int = 0  # what masked lanes hold
    target: str | None = None  # that each launch is also compiled for


@contextmanager
def emulated(
    schedule: Schedule | None = None,
    bounds: Bounds | None = None,
    after: Callable[[Launch], None] | None = None,
) -> Iterator[Log]:
    """Code for CUDA runs on the CPU in here. The log holds what its launches have done wrong."""
    from trueport.backends.triton import launching

    schedule = schedule or Schedule()
    launching.prepare()
    with (
        pretending_cuda() as pretence,
        launching.emulating(
            backwards=schedule.backwards,
            configuration=schedule.configuration,
            poison=schedule.poison,
            target=schedule.target,
            bounds=bounds,
            after=after,
        ) as log,
    ):
        pretence.obstacles = log.obstacles
        yield log


class Triton(Backend):
    def __init__(self, target: str) -> None:
        super().__init__()
        if not importlib.util.find_spec("triton"):
            raise InputError("this needs Triton: install trueport with the extra [triton]")
        from trueport.backends.triton.launching import check_target

        check_target(target)
        self.target = target

    def hosting(self) -> AbstractContextManager[object]:
        return emulated()
