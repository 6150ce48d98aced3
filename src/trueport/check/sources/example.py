"""A kernel, a reference and the arguments that a test already has."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from trueport.backends.triton.detection import must_be_emulated, reaches_triton
from trueport.check.binding import BindingError
from trueport.check.messages import Done, Task
from trueport.check.modules import weights_of
from trueport.check.problem import Problem, make_problem
from trueport.check.reference.answer import RefusedError
from trueport.check.workers.worker import Worker
from trueport.errors import describe
from trueport.tensors.arguments import Arguments, leaves_of
from trueport.tensors.host import HOST, device_of
from trueport.torch_private import operator_behind


def examine(task: Task, worker: Worker) -> Done:
    return worker.examine(task, problem_of(*task.item))


def problem_of(
    kernel: Any, reference: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Problem:
    """`reference` may be None. Raises BindingError, UnfitError or RefusedError."""
    arguments, device = Arguments.of(args, kwargs), HOST
    if reference is None:  # the kernel stands in for it, and may run on its own device only
        device = torch.device(device_in(kernel, args, kwargs))
    try:
        return make_problem(
            operator_behind(kernel), operator_behind(reference), arguments, reference_device=device
        )
    except BindingError:
        raise
    except Exception as error:  # the reference was asked for the shape of the kernel's `out`
        raise RefusedError(describe(error)) from None


def backend_for(kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """For a test that names none."""
    device = device_in(kernel, args, kwargs)
    return "triton" if device == "cpu" and reaches_triton(kernel) and must_be_emulated() else device


def device_in(kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
    """Where the call runs, as `--backend` spells it."""
    leaves = [*leaves_of([*args, *kwargs.values()]), *weights_of(kernel).values()]
    return device_of(each for each in leaves if isinstance(each, torch.Tensor) and not each.is_meta)
