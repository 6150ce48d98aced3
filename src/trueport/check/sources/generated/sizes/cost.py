"""What a problem costs at some sizes. Work is counted and not timed, so that verdicts repeat."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from trueport.backends.pretence import pretending_cuda
from trueport.backports import ignoring_warnings
from trueport.check.sources.generated.formats.base import Exercise, Sizes
from trueport.check.sources.generated.formats.loading import seeded
from trueport.check.sources.generated.sizes.shortcuts import (
    OneStep,
    Shape,
    name_of,
    on_meta,
    shape_ahead,
    tensors_in,
)
from trueport.errors import log_error, tolerating
from trueport.torch_private import Intercept, Overload


@dataclass(frozen=True)
class Cost:
    elements: int  # of inputs, weights and all intermediate results
    products: int  # multiply-adds

    def fits(self, budget: "Cost") -> bool:
        return self.elements <= budget.elements and self.products <= budget.products


MOST_OPERATORS = 50_000  # in one run; a longer one is estimated

_QUICK = Cost(1 << 20, 1 << 26)  # up to here, real tensors are as fast as meta, and stricter
_BEARABLE = Cost(1 << 26, 1 << 33)  # for a reference that needs values
_RESULTS_PER_INPUT = 4  # in an estimate
_MATRIX_PRODUCTS = {"mm", "bmm", "mv", "dot", "addmm", "baddbmm", "addmv"}


class _Unmeasured(BaseException):
    """The run is over a limit or needs values. A reference's `except` must not catch this."""


class Meter:
    """Measures one problem."""

    def __init__(self, exercise: Exercise) -> None:
        self._exercise = exercise

    def input_shapes(self, sizes: Sizes) -> list[Shape] | None:
        """None if the problem refuses the sizes."""
        return _shapes(lambda run: tensors_in(self._exercise.inputs(sizes)))

    def weight_shapes(self, sizes: Sizes) -> list[Shape] | None:
        """Without the axes of a convolution's window."""
        return _shapes(lambda run: _without_windows(self._built(sizes, run)))

    def cost(self, sizes: Sizes, trusts_meta: bool = True) -> Cost | None:
        """Without `trusts_meta`, only a run on real tensors can refuse."""
        with tolerating(f"the sizes {dict(sizes)}"):
            return self._cost(sizes, trusts_meta)
        return None

    def _cost(self, sizes: Sizes, trusts_meta: bool) -> Cost:
        run = _Run()
        try:
            with run.active():
                call = self._prepared(sizes, run)
            if real := self._on_host(sizes, run, _QUICK):
                return real
            with run.active():
                call()
            return run.cost
        except _Unmeasured:
            pass
        except Exception as error:
            if trusts_meta:
                raise
            log_error("a run without memory", error)
        estimate = Cost(_RESULTS_PER_INPUT * max(run.elements, _QUICK.elements), run.products)
        return self._on_host(sizes, run, _BEARABLE) or estimate

    def _on_host(self, sizes: Sizes, known: "_Run", limit: Cost) -> Cost | None:
        """None if it is over the limit."""
        if not Cost(_RESULTS_PER_INPUT * known.elements, known.products).fits(limit):
            return None
        run = _Run(limit)
        try:
            with run.active():
                self._prepared(sizes, run)()
        except _Unmeasured:
            return None
        return run.cost

    def _built(self, sizes: Sizes, run: "_Run") -> Callable[..., Any]:
        run.is_building = True
        built = self._exercise.reference(sizes)(*self._exercise.constructor_arguments(sizes))
        run.is_building = False
        return built

    def _prepared(self, sizes: Sizes, run: "_Run") -> Callable[[], Any]:
        built, inputs = self._built(sizes, run), self._exercise.inputs(sizes)
        run.elements = sum(each.numel() for each in (*_weights(built), *tensors_in(inputs)))
        run.products = 0

        def call() -> None:
            if any(not each.numel() for each in tensors_in(built(*inputs))[:1]):
                raise ValueError("its result is empty")

        return call


class _Run:
    """Counts what operators make: on `meta`, or on the host up to a limit."""

    def __init__(self, limit: Cost | None = None) -> None:
        self._limit = limit
        self.elements = self.products = self._operators = 0
        self.shapes: list[Shape] = []
        self.is_building = False

    @property
    def cost(self) -> Cost:
        return Cost(self.elements, self.products)

    @contextmanager
    def active(self) -> Iterator[None]:
        device = torch.device("cpu" if self._limit else "meta")
        with ExitStack() as stack:
            stack.enter_context(ignoring_warnings())
            for context in seeded(0), torch.no_grad(), device, pretending_cuda(device):
                stack.enter_context(context)
            if not self._limit:
                stack.enter_context(OneStep(self._repeat))
            stack.enter_context(Intercept(self._run))
            try:
                yield
            except (RuntimeError, TypeError) as error:
                lacks = isinstance(error, NotImplementedError) or "meta" in str(error).lower()
                if lacks and not self._limit:
                    raise _Unmeasured from error
                raise

    def _repeat(self, times: int, step: Callable[[], Any]) -> Any:
        before, result = self.cost, step()
        self.elements += (times - 1) * (self.elements - before.elements)
        self.products += (times - 1) * (self.products - before.products)
        return result

    def _run(self, operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._operators += 1
        if self._operators > MOST_OPERATORS:
            raise _Unmeasured
        if operator.is_view:
            return operator(*args, **kwargs)
        if self._limit:
            ahead = math.prod(shape_ahead(operator, args) or ())
            if not Cost(self.elements + ahead, self.products).fits(self._limit):
                raise _Unmeasured
            result = operator(*args, **kwargs)
        elif self.is_building and name_of(operator) == "_local_scalar_dense" and args[0].is_meta:
            return 0  # such as a rate of dropout, which shapes nothing
        else:
            result = on_meta(operator, args, kwargs)
        for made in tensors_in(result)[:1]:
            self.shapes.append(tuple(made.shape))
            self.elements += made.numel()
            self.products += made.numel() and products_of(name_of(operator), args, made)
        return result


def products_of(name: str, args: tuple[Any, ...], result: torch.Tensor) -> int:
    if name in _MATRIX_PRODUCTS:
        return int(result.numel() * args[-2].shape[-1])
    if name == "convolution":
        is_transposed = args[6]
        return int((args[0] if is_transposed else result).numel() * math.prod(args[1].shape[1:]))
    if name.startswith("_scaled_dot_product"):
        return int((args[0].numel() + result.numel()) * args[1].shape[-2])
    if name == "mkldnn_rnn_layer":
        return int(math.prod(args[0].shape[:2]) * (args[1].numel() + args[2].numel()))
    return 0


def _weights(built: Callable[..., Any]) -> list[torch.Tensor]:
    return [*built.parameters(), *built.buffers()] if isinstance(built, torch.nn.Module) else []


def _without_windows(built: Callable[..., Any]) -> list[torch.Tensor]:
    modules = built.modules() if isinstance(built, torch.nn.Module) else ()
    windowed = {id(getattr(each, "weight", None)) for each in modules if hasattr(each, "dilation")}
    return [
        each.new_empty(each.shape[:2]) if id(each) in windowed else each for each in _weights(built)
    ]


def _shapes(make: Callable[[_Run], list[torch.Tensor]]) -> list[Shape] | None:
    """If they depend on values, those of the tensors that were made until then."""
    run = _Run()
    try:
        with tolerating("sizes that are refused"), run.active():
            return [tuple(each.shape) for each in make(run)]
    except _Unmeasured:
        return run.shapes
    return None
