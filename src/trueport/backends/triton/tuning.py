"""The autotuner without its benchmarks: the caller says which configurations run."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from trueport.backends.triton import private
from trueport.backends.triton.log import Fault
from trueport.torch_private import outside_modes


@dataclass
class Choice:
    """The configuration of the launch that is under way."""

    name: str = ""
    among: int = 1
    refusal: Fault | None = None  # which counts only if no other configuration is left


_choice: ContextVar[Choice | None] = ContextVar("choice", default=None)


def current_choice() -> Choice | None:
    return _choice.get()


@contextmanager
def choosing(choice: Choice) -> Iterator[Choice]:
    token = _choice.set(choice)
    try:
        yield choice
    finally:
        _choice.reset(token)


def _name(config: Any) -> str:
    settings = config.kwargs | {"num_warps": config.num_warps}
    if config.num_stages != 3:
        settings["num_stages"] = config.num_stages
    return ", ".join(f"{name}={value}" for name, value in settings.items())


class Tuning:
    """One call of an autotuned kernel."""

    def __init__(self, tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.tuner, self.args, self.kwargs = tuner, args, kwargs
        tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
        self.named: dict[str, Any] = tuner.nargs | kwargs
        self.configs = list(
            tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs
        )
        self.refusal: Fault | None = None  # of the first configuration, if none compiles

    def as_if_benchmarked(self, first: int, rehearses: bool) -> None:
        """The first call for each key runs the kernel many times, and then applies `reset_to_zero`.

        A rehearsal stands for those runs, which spoil whatever is neither reset nor restored.
        """
        key = [self.named.get(name) for name in self.tuner.keys]
        key += [each.dtype for each in self.named.values() if hasattr(each, "dtype")]
        known = private.notes(self.tuner)
        if len(self.configs) == 1 or (tuple(key) in known and not rehearses):
            return
        known[tuple(key)] = True
        named = self.named | self.configs[first % len(self.configs)].all_kwargs()
        if rehearses:
            with outside_modes():
                self.tuner.pre_hook(named)
            self.launch(first)
            with outside_modes():
                self.tuner.post_hook(named, exception=None)
        with outside_modes():
            self.tuner.pre_hook(named, reset_only=True)

    def launch(self, first: int, every: bool = False) -> Any:
        """With the first configuration from `first` on that compiles, or with every one."""
        first %= len(self.configs)
        results, errors = [], []
        for config in self.configs[first:] + self.configs[:first]:
            if config.pre_hook is not None:
                config.pre_hook(self.named | config.all_kwargs())
            with choosing(Choice(_name(config), len(self.configs))) as choice:
                try:
                    result = self.tuner.fn.run(*self.args, **self.kwargs, **config.all_kwargs())
                except private.PASSED_OVER as error:
                    errors.append((error, choice.refusal))
                    continue
            results.append((config, result))
            if not every:
                break
        if not results:
            self.refusal = errors[0][1]
            raise errors[0][0]
        self.tuner.best_config, result = results[0]
        return result
