"""What `judge` asks of a problem, whichever benchmark it comes from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

Sizes = Mapping[str, int]  # a name that starts with `_` is no size, and is not shown
Build = Callable[..., Callable[..., Any]]  # from a constructor's arguments to what is called

WORKLOAD = "_workload"  # among sizes, the position of the workload that they derive from


class Exercise(ABC):
    """A problem whose code has been loaded. Any method may raise what that code raises.

    Tensors are made on torch's default device, so under `meta` they take no memory.
    """

    #: The sizes that the problem itself names: one set, or one for each workload.
    workloads: Sequence[Sizes]
    #: The seed that its harness sets before it constructs each side.
    seed: int = 42
    #: Whether its harness lets an answer write to its arguments.
    allows_overwriting: bool = False
    #: The sizes that it declares constant, on which an answer may rely.
    constants: Collection[str] = ()

    @abstractmethod
    def constructor_arguments(self, sizes: Sizes) -> list[Any]:
        """For the `Build` of the reference and of an answer. They can be pickled."""

    @abstractmethod
    def reference(self, sizes: Sizes) -> Build:
        """What it builds is a module or a function, which returns its outputs."""

    @abstractmethod
    def inputs(self, sizes: Sizes) -> list[Any]:
        """The arguments of a call, which differ with the state of torch's generator.

        Floats are drawn by torch's own functions, such as `rand` and `randn`.
        """

    @abstractmethod
    def accepts(
        self,
        sizes: Sizes,
        inputs: Sequence[Any],
        expected: Sequence[torch.Tensor],
        actual: Sequence[torch.Tensor],
    ) -> bool:
        """Whether the problem's own harness would pass these outputs."""
