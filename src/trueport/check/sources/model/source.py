"""A worker compares a whole model with eager PyTorch, and cuts it down if they differ."""

import inspect
import math
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from trueport.backends.library import from_start
from trueport.check.messages import Done, Observation, Stage, Task
from trueport.check.reference.answer import RefusedError
from trueport.check.search.shrinking import make_folder
from trueport.check.settings import BisectSettings
from trueport.check.sources.explored import as_call, made
from trueport.check.sources.model.cutting import Members, smallest
from trueport.check.sources.model.graph import Graph, origin_of
from trueport.check.sources.model.piece import Comparison, Piece, Suspect, Whole
from trueport.check.sources.model.screen import Suspicion
from trueport.check.sources.model.script import save_script
from trueport.check.trial.compare import Discrepancy
from trueport.check.workers.worker import Worker, silenced
from trueport.errors import InputError, describe, place_of, tolerating
from trueport.report.text import counted, listed
from trueport.tensors.arguments import Arguments, UnfitError
from trueport.torch_private import uncompiled

_MOST_NAMED = 8  # nodes
_GROSS = 100  # an excess that no rounding explains, whatever a part shows


def examine(task: Task, worker: Worker) -> Done:
    """The item says whether autograd is on."""
    settings = worker.settings
    assert isinstance(settings, BisectSettings)
    whole, dropouts = _whole(worker, settings, task.item)
    if task.item and not (whole.learned and worker.backend.has_gradients):
        return Done(skipped=True)
    search = _Search(worker, settings, task.item)
    try:
        with silenced():
            suspect = search.suspect_in(search.comparison(whole))
            seen = suspect and search.cut_down(whole, suspect, task.name)
    except RefusedError as error:
        raise InputError(f"the model does not take the example: {error}") from None
    probes = ("values", "gradients")[: 1 + task.item]
    passed = "the results " + "and gradients " * task.item + "agree with eager PyTorch"
    passed += f", with {counted(dropouts, 'dropout')} switched off" * bool(dropouts)
    worker.send(seen or Observation.of("compared", passed))
    return Done(probes=probes)


class _Search:
    def __init__(self, worker: Worker, settings: BisectSettings, is_training: bool) -> None:
        self._worker, self._settings, self._is_training = worker, settings, is_training
        self._ports = 0

    def comparison(self, piece: Piece) -> Comparison:
        self._worker.send(Stage("the reference", is_timed=False))
        compared = Comparison(piece, self._settings, self._is_training)
        if not compared.forward.outputs:
            raise RefusedError("it returns no tensor")
        return compared

    def suspect_in(self, compared: Comparison) -> Suspect | None:
        self._worker.send(Stage("the kernel, which is the ported model"))
        self._ports += 1
        try:
            return compared.suspect(self._worker.backend)
        except RefusedError:
            raise
        except Exception as error:
            said = f"the backend raises {describe(error)}{place_of(error)}"
            cause = type(error).__name__
            return Suspect("crash", Suspicion(math.inf, said), lambda: Discrepancy(said), cause)

    def cut_down(self, whole: Piece, first: Suspect, name: str) -> Observation | None:
        """None if the standard acquits what is left."""
        self._worker.send(Stage("the export of the model's graph", is_timed=False))
        try:
            graph = Graph(whole)
        except Exception as error:
            return self._uncut(first, f"torch.export raises {describe(error)}")
        suspects: dict[Members, tuple[Comparison, Suspect]] = {}

        def fails(members: Members) -> bool:
            with tolerating("a part that does not run alone"):
                found = self.suspect_in(compared := self.comparison(graph.part(members)))
                if found and (found.code, found.cause) == (first.code, first.cause):
                    suspects[members] = compared, found
            return members in suspects

        members = smallest(len(graph.nodes), fails)
        if not members or not (found := self._judged(suspects[members][1])):
            is_gross = first.suspicion.excess > _GROSS
            return (
                self._uncut(first, "no part of its exported graph is wrong") if is_gross else None
            )
        nodes = [graph.nodes[at] for at in members]
        operators = [str(x.target).removeprefix("aten.").removesuffix(".default") for x in nodes]
        message = (
            f"{first.suspicion.message}. {len(nodes)} of the {counted(len(graph.nodes), 'node')} "
            f"can show it alone, as {counted(self._ports, 'compilation')} found: "
            f"{listed(operators, _MOST_NAMED)}"
        )
        origins = [*dict.fromkeys(filter(None, map(origin_of, nodes)))]
        return replace(
            _seen(first, message + f". There, {found.message}" * (not first.cause), found),
            where="; ".join(origins[:_MOST_NAMED]) or None,
            saved=tuple(map(str, self._saved(suspects[members][0], first.code, found, name))),
        )

    def _uncut(self, whole: Suspect, reason: str) -> Observation | None:
        if not (found := self._judged(whole)):
            return None
        return _seen(whole, f"{found.message}; it is not cut down, as {reason}", found)

    def _judged(self, suspect: Suspect) -> Discrepancy | None:
        self._worker.send(Stage("the comparison", is_timed=False))
        return suspect.judge()

    def _saved(self, compared: Comparison, code: str, found: Discrepancy, name: str) -> list[Path]:
        settings = self._settings
        make_folder(from_start(settings.shrink))
        file = Path(settings.shrink, re.sub(r"\W+", "_", name).strip("_") + ".py")
        libraries = [*settings.load, settings.model.rpartition(":")[0]]
        backend = self._worker.backend
        saved = save_script(from_start(file), compared, code, found, backend, libraries)
        return [file.with_name(each.name) for each in saved]


def _seen(suspect: Suspect, message: str, found: Discrepancy) -> Observation:
    return replace(Observation.of(suspect.code, message, suspect.cause), **found.evidence())


def _whole(worker: Worker, settings: BisectSettings, is_training: bool) -> tuple[Piece, int]:
    """With the number of dropouts that were switched off."""
    model = worker.code.find("--model", settings.model)
    if not isinstance(model, nn.Module) and _takes_nothing(model):
        model = made(worker, "--model", settings.model, model)
    if not callable(model):
        raise InputError(f"--model {settings.model}: returns no module")
    example = worker.code.find("--example", settings.example)
    args, kwargs = as_call(made(worker, "--example", settings.example, example))
    try:
        given = Arguments.of([args, kwargs])
    except UnfitError as error:
        raise InputError(f"the example: {error}") from None
    module = Whole(uncompiled(model), [value for _, value in given.named]).cpu()
    if not is_training:
        module.eval()
    inputs = [x.requires_grad_(at in given.needs_gradient) for at, x in enumerate(given.tensors)]
    return Piece(module, inputs), _switch_off_dropout(module)


def _takes_nothing(function: Any) -> bool:
    with suppress(TypeError, ValueError):
        return bool(inspect.signature(function).bind())
    return False


def _switch_off_dropout(module: nn.Module) -> int:
    """Each side would draw other masks."""
    rates = [
        (part, name)
        for part in module.modules()
        for name, value in vars(part).items()
        if part.training and isinstance(value, float) and 0 < value < 1
        if "drop" in name or (name == "p" and re.search("Drop|Stochastic", type(part).__name__))
    ]
    for part, name in rates:
        setattr(part, name, 0.0)
    return len(rates)
