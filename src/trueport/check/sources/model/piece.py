"""A model or a part of one, with its inputs, held against eager PyTorch by the default standard."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import nn

from trueport.backends.base import Backend
from trueport.cases.draw import draw_tensor
from trueport.cases.ranges import Uniform
from trueport.check.problem import THE_REFERENCE, OfTensors, make_problem
from trueport.check.reference.answer import Key
from trueport.check.reference.oracle import Oracle
from trueport.check.settings import Settings
from trueport.check.sources.model.screen import Suspicion, screen
from trueport.check.standards import Standard
from trueport.check.trial.compare import Discrepancy, compare
from trueport.errors import InputError
from trueport.report.text import counted
from trueport.tensors.arguments import Arguments, filled, leaves_of
from trueport.tensors.host import generator, snapshot
from trueport.torch_private import gradients_of

Tensors = Sequence[torch.Tensor]


@dataclass(frozen=True)
class Piece:
    module: nn.Module  # takes the inputs in order, and returns a list of tensors
    inputs: Tensors
    result_names: Sequence[str] = ()

    @property
    def weights(self) -> dict[str, torch.Tensor]:
        return dict(chain(self.module.named_parameters(), self.module.named_buffers()))

    @property
    def learned(self) -> dict[int, str]:
        """What needs a gradient, by its position among the inputs and then the weights."""
        named = [*((f"input {at}", x) for at, x in enumerate(self.inputs)), *self.weights.items()]
        return {
            at: name.removeprefix(Whole.PREFIX)
            for at, (name, each) in enumerate(named)
            if each.requires_grad
        }


class Whole(nn.Module):
    """The user's model, whatever the form of its arguments and its results."""

    PREFIX = "model."

    def __init__(self, model: Any, call: Any) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        args, kwargs = filled(self.call, [each.clone() for each in tensors])  # it may write them
        results = leaves_of(self.model(*args, **kwargs))
        return [each for each in results if isinstance(each, torch.Tensor)]


@dataclass(frozen=True)
class Suspect:
    code: str
    suspicion: Suspicion
    judge: Callable[[], Discrepancy | None]  # by the default standard, which takes long
    cause: str = ""  # the type of an exception


class Comparison:
    """`is_training` keeps autograd on, and adds the gradients to the results."""

    def __init__(self, piece: Piece, settings: Settings, is_training: bool) -> None:
        self.piece, self._settings = piece, settings
        self.slots = [*piece.learned] if is_training else []
        self._tensors = [*piece.inputs, *piece.weights.values()]
        self.forward = self._oracle(self._eager, self._tensors, piece.result_names)
        if self.forward.draws_random_numbers:
            raise InputError(
                "the model draws random numbers, so no two runs agree; try it in eval mode"
            )
        # Not all ones: under those a softmax, right or wrong, has no gradient.
        random = generator(settings.seed, 0)
        self.incoming = [
            draw_tensor(each.shape, each.dtype, Uniform(-1, 1), random)
            for each in self.forward.outputs.values()
        ]

    def suspect(self, backend: Backend) -> Suspect | None:
        """Raises what the backend does."""
        ported = replace(
            self.piece,
            module=copy.deepcopy(self.piece.module).to(backend.device),
            inputs=[_leaf(each, backend.device, each.requires_grad) for each in self.piece.inputs],
        )
        with torch.set_grad_enabled(bool(self.slots)):
            results = backend.port(ported.module)(ported.inputs)
        if found := _screened("wrong-values", self.forward, results):
            return found
        if not self.slots:
            return None
        tensors = [*ported.inputs, *ported.weights.values()]
        incoming = [each.to(backend.device) for each in self.incoming]
        names = [f"the gradient of {each}" for each in self.piece.learned.values()]
        oracle = self._oracle(self._eager_gradients, [*self._tensors, *self.incoming], names, True)
        return _screened("wrong-gradient", oracle, self._gradients(results, tensors, incoming))

    def _eager(self, tensors: Tensors) -> Any:
        count = len(self.piece.inputs)
        # A norm writes its statistics, which are no result.
        weights = dict(zip(self.piece.weights, map(torch.clone, tensors[count:]), strict=True))
        return torch.func.functional_call(self.piece.module, weights, tuple(tensors[:count]))

    def _eager_gradients(self, tensors: Tensors) -> list[torch.Tensor]:
        count = len(self._tensors)
        leaves = [_leaf(x, x.device, at in self.slots) for at, x in enumerate(tensors[:count])]
        return self._gradients(self._eager(leaves), leaves, tensors[count:])

    def _gradients(
        self, results: Tensors, tensors: Tensors, incoming: Tensors
    ) -> list[torch.Tensor]:
        leaves = [tensors[slot] for slot in self.slots]
        pairs = [pair for pair in zip(results, incoming, strict=True) if pair[0].requires_grad]
        if not pairs:
            return [*map(torch.zeros_like, leaves)]
        return gradients_of([end for end, _ in pairs], leaves, [each for _, each in pairs])

    def _oracle(
        self, function: Any, tensors: Tensors, names: Sequence[str], is_gradient: bool = False
    ) -> Oracle:
        arguments = replace(Arguments.of(tensors, keeps_sharing=False), needs_gradient=())
        problem = make_problem(
            THE_REFERENCE,
            OfTensors(function),
            arguments,
            subject="the model",
            result_names=names,
            is_gradient=is_gradient,
            precision=self._settings.precision,
            seed=self._settings.seed,
        )
        return Oracle(problem, arguments.tensors)


def _leaf(tensor: torch.Tensor, device: torch.device, needs_gradient: bool) -> torch.Tensor:
    return tensor.detach().to(device).requires_grad_(needs_gradient)


def _screened(code: str, oracle: Oracle, results: Tensors) -> Suspect | None:
    results = [*map(snapshot, results)]
    found = screen(oracle, results)
    return Suspect(code, found, partial(_judged, oracle, results)) if found else None


def _judged(oracle: Oracle, results: Tensors) -> Discrepancy | None:
    if len(results) != len(oracle.outputs):
        return Discrepancy(
            f"it returns {counted(len(results), 'tensor')}, not {len(oracle.outputs)}"
        )
    return compare(oracle, {Key(False, at): each for at, each in enumerate(results)}, Standard())
