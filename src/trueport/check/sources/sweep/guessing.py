"""Finding valid arguments for an operator from its schema alone.

A recipe holds one choice for each argument. The search changes recipes that drew a new error
message, since those got past a check that stopped the others.

Many kernels do not check their arguments, so a call that returns may still be invalid. A recipe
therefore counts only if it keeps to its memory, or if there is little in it to get wrong.
"""

import random
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, product
from typing import Any, NamedTuple

import torch

from trueport.backends.base import Backend
from trueport.check.messages import Send, Stage
from trueport.check.sources.calls.call import OperatorCall, tensors_in
from trueport.check.sources.calls.screening import Screening, screen
from trueport.check.sources.sweep.guesses import Omitted, Setting, by_name, choices, like, realised
from trueport.check.sources.sweep.samples import Attempt
from trueport.tensors.host import generator, is_inexact
from trueport.torch_private import Overload, schema_of

Recipe = tuple[int, ...]

_MOST_ATTEMPTS = 400
_PATIENCE = 120  # attempts with no new message
_ROUND = 4, 64  # rows and columns that suit any block size
_ODD = 5, 67
_EVEN = 6, 66  # for a kernel that takes pairs
_SLIGHT = 0.25  # a wrong shape spoils more of a tensor than this; a wrong tail spoils less
_CRASHED = "crashed"
_NO_KERNEL = "Could not run"


class Found(NamedTuple):
    call: OperatorCall
    result: object
    is_unchecked: bool = False  # it went wrong, and may be an input that was never meant


class Guesser:
    def __init__(
        self,
        operator: Overload,
        backend: Backend,
        floats: Sequence[torch.dtype],
        seed: int,
        fatal: Sequence[int],
        send: Send,
    ) -> None:
        self.operator, self.backend, self.seed = operator, backend, seed
        self.fatal, self.send = fatal, send
        self.arguments = schema_of(operator).arguments
        shared: list[list[Any]] = [list(floats), [torch.int64, torch.int32], [1, 2]]
        self.dials: list[list[Any]] = [*([*choices(each)] for each in self.arguments), *shared]
        self.attempts = 0
        self._value = cache(self._realise)

    def calls(self) -> Iterator[Found]:
        if not all(self.dials) or not any("Tensor" in str(each.type) for each in self.arguments):
            return
        plainest = (0,) * len(self.dials)
        first = self._try(plainest, _ROUND)
        if self._is_at_fault(plainest, first):
            yield Found(self._call(plainest, _ROUND), getattr(first, "result", None), True)
        valid = self._search(plainest, first)
        if valid is None:
            return
        for recipe, outcome in [valid, *self._with_options(*valid)]:
            yield Found(self._call(recipe, _ROUND), outcome.result)
            yield from self._with_a_tail(recipe)

    def _with_a_tail(self, recipe: Recipe) -> Iterator[Found]:
        call, odd = self._call(recipe, _ODD), self._try(recipe, _ODD)
        if _is_worth_examining(call, odd):
            takes_pairs = not _is_clean(odd) and _is_clean(self._try(recipe, _EVEN))
            yield Found(call, getattr(odd, "result", None), takes_pairs)

    def _is_at_fault(self, recipe: Recipe, outcome: Screening | str | None) -> bool:
        """Whether a crash or a stray access is the operator's doing, and not the guess's."""
        call = self._call(recipe, _ROUND)
        if isinstance(outcome, str) or _is_clean(outcome) or call.has_integers:
            return False
        return len(call.tensors) == 1 or (outcome is not None and outcome.flaw < _SLIGHT)

    def _search(
        self, recipe: Recipe, outcome: Screening | str | None
    ) -> tuple[Recipe, Screening] | None:
        chance, tried = random.Random(" ".join(each.name for each in self.arguments)), {recipe}
        frontier: dict[str, Recipe] = {}
        idle, last_news, nearest = None, 0, self._nearest(recipe)
        for turn in range(_MOST_ATTEMPTS):
            if isinstance(outcome, Screening) and not outcome.flaw:
                if not outcome.is_idle:
                    return recipe, outcome
                idle = idle or (recipe, outcome)
            elif isinstance(outcome, str) and outcome.startswith(_NO_KERNEL):
                return None
            if _gist(outcome) not in frontier:
                frontier[_gist(outcome)], last_news = recipe, turn
                nearest = chain(self._heeding(recipe, outcome), nearest)
            elif turn > last_news + _PATIENCE:
                break
            leads = [("", idle[0])] if idle else list(frontier.items())
            further = (self._changed(*_pick(leads, chance), chance) for _ in range(20))
            if not (recipe := next((r for r in chain(nearest, further) if r not in tried), ())):
                break
            tried.add(recipe)
            outcome = self._try(recipe, _ROUND)
        return idle

    def _nearest(self, recipe: Recipe) -> Iterator[Recipe]:
        """One of the first few tensors in another of the usual shapes, which must not take luck."""
        for has_matrices in False, True:
            yield (*(by_name(each, has_matrices) for each in self.arguments), *recipe[-3:])
        tensors = [at for at, each in enumerate(self.arguments) if str(each.type) == "Tensor"]
        for dial, choice in product(tensors[:4], range(1, 6)):
            yield (*recipe[:dial], choice, *recipe[dial + 1 :])

    def _heeding(self, recipe: Recipe, outcome: Screening | str | None) -> Iterator[Recipe]:
        """Every other choice for the argument that an error names first, and those it quotes."""
        dials = {each.name: dial for dial, each in enumerate(self.arguments)}
        messages = (outcome, self._fake_refusal(recipe)) if isinstance(outcome, str) else ()
        for message in messages:
            for dial in [dials[x] for x in re.findall(r"\w+", message) if x in dials][:1]:
                options = self.dials[dial]
                if "str" in str(self.arguments[dial].type):
                    options += [
                        x for x in re.findall(r"['\"](\w+)['\"]", message) if x not in options
                    ]
                for choice in range(len(options)):
                    yield (*recipe[:dial], choice, *recipe[dial + 1 :])

    def _fake_refusal(self, recipe: Recipe) -> str:
        """A fake kernel often checks what the real one only trips over."""
        if not self._begins_attempt():
            return ""
        call = self._call(recipe, _ROUND)
        try:
            call.bound()([each.to("meta") for each in call.tensors])
        except Exception as error:
            return "" if isinstance(error, NotImplementedError) else str(error)
        return ""

    def _begins_attempt(self) -> bool:
        """False if this one has ended a worker before."""
        self.attempts += 1
        self.send(Attempt(self.attempts))
        self.send(Stage("a guessed call"))
        return self.attempts not in self.fatal

    def _changed(self, message: str, recipe: Recipe, chance: random.Random) -> Recipe:
        """Turn a dial or two: mostly of an argument that is suspect, and seldom a default."""
        weights = [
            6 if _is_suspect(each, message) else 0.2 if each.has_default_value() else 1
            for each in self.arguments
        ]
        changed = list(recipe)
        for dial in chance.choices(
            range(len(recipe)), [*weights, 1, 1, 0.3], k=chance.randint(1, 2)
        ):
            count = len(self.dials[dial])
            (changed[dial],) = chance.choices(range(count), [1 / (n + 3) for n in range(count)])
        return tuple(changed)

    def _with_options(self, recipe: Recipe, valid: Screening) -> Iterator[tuple[Recipe, Screening]]:
        """The recipe with one flag turned, one optional tensor given, or another float dtype."""
        for dial, options in enumerate(self.dials[:-2]):
            declared = str(self.arguments[dial].type) if dial < len(self.arguments) else "dtype"
            if declared not in ("bool", "Optional[Tensor]", "dtype"):
                continue
            usual = [each for each in range(min(len(options), 6)) if each != recipe[dial]]
            if declared == "Optional[Tensor]" and (results := tensors_in(valid.result)):
                options.append(like(results[0], self._setting(recipe, _ROUND)))
                usual.append(len(options) - 1)
            for choice in usual:
                other = (*recipe[:dial], choice, *recipe[dial + 1 :])
                if isinstance(outcome := self._try(other, _ROUND), Screening) and not outcome.flaw:
                    yield other, outcome
                    if declared != "dtype":
                        break

    def _try(self, recipe: Recipe, sizes: tuple[int, int]) -> Screening | str | None:
        """How the call went, the error that it raised, or None if it ends the process."""
        if not self._begins_attempt():
            return None
        try:
            return screen(self._call(recipe, sizes), self.backend)
        except (Exception, SystemExit) as error:
            message = str(error)
        self.backend.synchronize()  # a device that is lost ends the worker here
        return message

    def _setting(self, recipe: Recipe, sizes: tuple[int, int]) -> Setting:
        floats, integers, list_length = (self.dials[dial][recipe[dial]] for dial in (-3, -2, -1))
        return Setting(floats, integers, list_length, *sizes)

    def _call(self, recipe: Recipe, sizes: tuple[int, int]) -> OperatorCall:
        setting = self._setting(recipe, sizes)
        arguments = {
            argument.name: self._value(dial, recipe[dial], setting)
            for dial, argument in enumerate(self.arguments)
            if self.dials[dial][recipe[dial]] is not Omitted
        }
        return OperatorCall.of(self.operator, arguments)

    def _realise(self, dial: int, choice: int, setting: Setting) -> Any:
        return realised(self.dials[dial][choice], setting, generator(self.seed, dial))


def _is_worth_examining(call: OperatorCall, outcome: Screening | str | None) -> bool:
    """For a recipe that was valid at round sizes, and so may have met a fault in a tail."""
    if _is_clean(outcome) or isinstance(outcome, str):
        return _is_clean(outcome)
    is_slight = outcome is not None and outcome.flaw < _SLIGHT
    return not call.has_integers or (is_slight and all(map(is_inexact, call.tensors)))


def _is_clean(outcome: Screening | str | None) -> bool:
    return isinstance(outcome, Screening) and not outcome.flaw


def _pick(leads: list[tuple[str, Recipe]], chance: random.Random) -> tuple[str, Recipe]:
    return leads[-1] if chance.random() < 0.5 else chance.choice(leads)


def _is_suspect(argument: Any, message: str) -> bool:
    return argument.name in message or (message == _CRASHED and "int" in str(argument.type))


def _gist(outcome: Screening | str | None) -> str:
    """The same for two errors that only quote other sizes."""
    if isinstance(outcome, str):
        return re.sub(r"[\d\[\], ]+", " ", outcome[:300])
    return _CRASHED if outcome is None else "returned"
