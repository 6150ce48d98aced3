"""The reference's side of a problem, which a worker keeps for all of that problem's answers."""

import pickle
import tempfile
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from trueport.backends.base import seed_host
from trueport.backends.pretence import pretending_cuda
from trueport.check.modules import Pairing
from trueport.check.problem import THE_REFERENCE, make_problem
from trueport.check.reference.answer import RefusedError
from trueport.check.reference.nondeterminism import too_alike
from trueport.check.reference.oracle import Oracle
from trueport.check.search.evidence import is_finite
from trueport.check.settings import Settings
from trueport.check.sources.generated import weights
from trueport.check.sources.generated.draws import DRAWS, OWN, Redrawing
from trueport.check.sources.generated.formats import open_exercise
from trueport.check.sources.generated.formats.base import Sizes
from trueport.check.sources.generated.requests import Manner, Weights
from trueport.check.sources.generated.sizes import Resizer
from trueport.check.sources.generated.sizes.work import Tally
from trueport.check.sources.generated.submission import Statement
from trueport.errors import describe, log_error
from trueport.tensors.arguments import Arguments, leaves_of
from trueport.tensors.host import dense, flatten, is_inexact, same_bytes, snapshot

META = torch.device("meta")

_MOST_KEPT = 256 << 20  # bytes of inputs and outputs, beyond which the oldest cases go
_MOST_SINGLED = 4  # draws that are replaced alone, if the reference will not have all replaced


@dataclass(frozen=True)
class Question:
    """One call of an answer."""

    sizes: Sizes
    draw: str = OWN
    seed: int = 0
    redrawn: frozenset[str] = frozenset()  # weights
    manner: Manner = field(default_factory=Manner)


@dataclass(frozen=True)
class Case:
    """The data for a question, and the reference's answer."""

    constructor_arguments: bytes
    inputs: bytes
    oracle: Oracle

    @property
    def expected(self) -> list[torch.Tensor]:
        return [each for key, each in self.oracle.outputs.items() if not key.is_operand]

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (*self.oracle.inputs, *self.expected))

    @property
    def draws_afresh(self) -> bool:
        """Whether it is so random that two honest calls never agree."""
        chance = self.oracle.nondeterminism
        samples = (chance.samples(key) for key in self.oracle.outputs if chance.is_random(key))
        return any(too_alike(each[0], each[0], each) for each in samples)

    @cached_property
    def work(self) -> int:
        with (tally := Tally()):
            self.oracle.problem.kernel([each.clone() for each in self.oracle.as_run])
        return tally.work

    def results_for(self, arguments: list[Any]) -> list[torch.Tensor]:
        """The reference's, with the same weights."""
        tensors = [dense(each) for each in leaves_of(arguments) if isinstance(each, torch.Tensor)]
        outputs = self.oracle.again([*tensors, *self.oracle.inputs[len(tensors) :]])
        return [each for key, each in outputs.items() if not key.is_operand]


class Bench:
    """Use it under `pretending_cuda`. Raises InputError for a problem that does not load."""

    def __init__(self, statement: Statement, settings: Settings, device: torch.device) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.exercise = open_exercise(statement, Path(self._folder.name))
        self.resizers = [Resizer(self.exercise, each) for each in self.exercise.workloads]
        self._settings, self._device = settings, device
        self._cases: OrderedDict[tuple[Any, ...], Case | str] = OrderedDict()
        self._is_stateful: bool | None = None
        self._references: dict[tuple[Any, ...], _Reference] = {}

    def case(self, question: Question) -> Case:
        """Raises RefusedError if the reference does not take it."""
        key = _key(question.sizes), question.draw, question.seed, question.redrawn
        if key not in self._cases:
            self._make_room()
            try:
                self._cases[key] = self._make(question)
            except (Exception, SystemExit) as error:
                log_error("a case that the reference refuses", error)
                self._cases[key] = str(error) if type(error) is RefusedError else describe(error)
        self._cases.move_to_end(key)
        if isinstance(case := self._cases[key], str):
            raise RefusedError(case)
        return case

    def weights(self, sizes: Sizes) -> Weights:
        return self._reference(sizes, frozenset()).weights

    def is_stateful(self, sizes: Sizes) -> bool:
        """Whether a call changes the next one's result, as a kept hidden state does."""
        if self._is_stateful is None:
            model, results = self._built(sizes)[0], []
            for _ in range(2):
                results.append([*map(snapshot, flatten(model(*self._inputs(Question(sizes)))))])
            self._is_stateful = not all(map(same_bytes, *results))
        return self._is_stateful

    def without_memory(self, sizes: Sizes) -> tuple[bytes, bytes]:
        """The constructor's arguments and the inputs, on `meta`."""
        with pretending_cuda(META), META:
            made = self.exercise.constructor_arguments(sizes), self.exercise.inputs(sizes)
        return pickle.dumps(made[0]), pickle.dumps(made[1])

    def _make(self, question: Question) -> Case:
        own = self._inputs(question)
        if question.draw == OWN:
            return self._answered(question, own)
        draw, seed = DRAWS[question.draw], self._seed(question)
        whole = Redrawing(draw, seed)
        with suppress(RefusedError):
            return self._varied(question, own, whole)
        # Some inputs must be positive, or else all of them.
        for only in range(min(whole.count, _MOST_SINGLED) if whole.count > 1 else 0):
            with suppress(RefusedError):
                return self._varied(question, own, Redrawing(draw, seed, only))
        if not draw.has_a_scale:
            raise RefusedError("it does not take such values")
        return self._varied(question, own, Redrawing(draw, seed, is_positive=True))

    def _varied(self, question: Question, own: list[Any], redrawing: Redrawing) -> Case:
        with redrawing:
            inputs = self._inputs(question)
        pairs = zip(leaves_of(own), leaves_of(inputs), strict=True)
        changed = [new for old, new in pairs if _differ(old, new)]
        if not changed or not all(map(is_inexact, changed)):
            raise RefusedError("its floats cannot be drawn otherwise on their own")
        case = self._answered(question, inputs)
        if not all(map(is_finite, case.expected)):
            raise RefusedError("its answer is not finite")
        return case

    def _inputs(self, question: Question) -> list[Any]:
        seed_host(self._seed(question))
        return self.exercise.inputs(question.sizes)

    def _seed(self, question: Question) -> int:
        return (2 * self._settings.seed + question.seed + 1) % 2**32

    def _answered(self, question: Question, inputs: list[Any]) -> Case:
        reference = self._reference(question.sizes, question.redrawn)
        problem = make_problem(
            THE_REFERENCE,
            reference,
            replace(Arguments.of(inputs, keeps_sharing=False), needs_gradient=()),
            pairing=reference.pairing,
            reference_device=self._device,
            precision=self._settings.precision,
            seed=self._settings.seed,
        )
        oracle = Oracle(problem, problem.arguments.tensors)
        return Case(reference.constructor_arguments, pickle.dumps(inputs), oracle)

    def _reference(self, sizes: Sizes, redrawn: frozenset[str]) -> "_Reference":
        if (key := (_key(sizes), redrawn)) not in self._references:
            self._references.clear()
            model, arguments = self._built(sizes)
            weights.redraw(model, redrawn)
            self._references[key] = _Reference(model, arguments)
        return self._references[key]

    def _built(self, sizes: Sizes) -> tuple[Callable[..., Any], bytes]:
        seed_host(self.exercise.seed)
        arguments = self.exercise.constructor_arguments(sizes)
        pickled = pickle.dumps(arguments)  # before a constructor can change them
        seed_host(self.exercise.seed)
        return self.exercise.reference(sizes)(*arguments), pickled

    def _make_room(self) -> None:
        while sum(getattr(each, "nbytes", 0) for each in self._cases.values()) > _MOST_KEPT:
            self._cases.popitem(last=False)


class _Reference(nn.Module):
    """Its results are its own, even where it works in place."""

    def __init__(self, model: Callable[..., Any], constructor_arguments: bytes) -> None:
        super().__init__()
        self.model, self.constructor_arguments = model, constructor_arguments
        self.weights = weights.weights_in(model)
        self.pairing = Pairing.of_reference_alone(self, self)

    def forward(self, *arguments: Any) -> list[torch.Tensor]:
        return [each.clone() for each in flatten(self.model(*arguments))]


def _key(sizes: Sizes) -> tuple[tuple[str, int], ...]:
    return tuple(sorted(sizes.items()))


def _differ(old: Any, new: Any) -> bool:
    return isinstance(old, torch.Tensor) and not same_bytes(dense(old), dense(new))
