"""One run of the reference in which every step of arithmetic errs a little, as a kernel's does.

Values that are only moved, selected or cast stay exact, and so do steps that are not known here.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from trueport.check.reference.answer import Outputs
from trueport.check.reference.arithmetic import Arithmetic
from trueport.tensors.arguments import map_leaves
from trueport.tensors.host import generator, is_inexact, is_narrow
from trueport.torch_private import Intercept, Overload, schema_of

# Each term of these may be rounded before it is added.
_PRODUCTS = re.compile(r"(add|badd)?(b?mm|mv)|v?dot|convolution(_backward)?")
_SUMS = re.compile(r"(nan|cum)?sum|mean|(index|scatter)_add|embedding_dense_backward")
# These hide several steps, which a kernel takes in fp32.
_FUSED = re.compile(r".*(softmax|norm|logsumexp|loss|avg_pool).*|(var|std)(_mean)?|cumprod")
_EXACT = re.compile(
    r"abs|neg|clone|copysign|where|masked_fill|(clamp|clip|relu|threshold|hardtanh).*"
    r"|f?m(ax|in)(imum)?|nan_to_num|conj_physical|nextafter|ldexp|frexp"
)
_ROUNDINGS = re.compile(r"round|floor|ceil|trunc|sign|floor_divide|fake_quantize.*")

Decisions = list[torch.Tensor]


class Disturbance:
    """`size` is the usual error of a step, in roundings; a negative one errs the other way.

    A decision is a result that jumps: a comparison, an index, a rounding to few values. A run
    keeps its own in `decisions`, and takes those of another run if they are `imposed`. The first
    `spared` steps do not err.
    """

    def __init__(
        self,
        arithmetic: Arithmetic,
        size: float,
        seed: int = 0,
        imposed: Decisions | None = None,
        spared: int = 0,
    ) -> None:
        self.arithmetic, self.imposed, self.steps = arithmetic, imposed, 0
        self._size, self._spared = size, spared
        self.decisions: Decisions = []
        self._random = generator(seed)
        # The memory of what comes from the data. Positions and angles are never kept narrow.
        self._data: set[int] = set()

    @property
    def size(self) -> float:
        return self._size if self.steps >= self._spared else 0

    def run(
        self, way: Callable[[Sequence[torch.Tensor]], Outputs], inputs: Sequence[torch.Tensor]
    ) -> Outputs:
        inputs = [self._loaded(each) for each in inputs]
        with sdpa_kernel(SDPBackend.MATH), Intercept(self._step):  # the fused form hides its steps
            return way(inputs)

    def _loaded(self, tensor: torch.Tensor) -> torch.Tensor:
        unit = self.arithmetic.operand
        if tensor.is_floating_point() and (unit or is_narrow(tensor)):
            if unit > torch.finfo(tensor.dtype).eps:
                tensor = self._moved(tensor, unit)
            self._data.add(_address(tensor))
        return tensor

    def _step(self, operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        schema, operands = schema_of(operator), _tensors(args)
        if operator.is_view:
            return operator(*args, **kwargs)
        self.steps += 1
        name = schema.name.removeprefix("aten::").removesuffix("_")
        is_data = any(_address(each) in self._data for each in operands)
        inner = self.arithmetic.inner
        step = self.arithmetic.step if is_data else inner
        is_sum, is_product = bool(_SUMS.fullmatch(name)), bool(_PRODUCTS.fullmatch(name))
        has_terms = is_sum or is_product or bool(_FUSED.fullmatch(name))
        if has_terms and not schema.is_mutable:
            unit = step if is_sum or is_product else inner
            # A batch norm writes its running statistics, though its schema does not say so.
            count = 1 if "batch_norm" in name else len(args)
            args = (*map_leaves(args[:count], lambda each: self._moved(each, unit)), *args[count:])
        is_computed = has_terms or _rounds(operator, name, args)
        result = operator(*args, **kwargs)
        for place, each in enumerate(_tensors(result)):
            (self._data.add if is_data else self._data.discard)(_address(each))
            if self._is_decision(name, operands, each):
                self._decide(each)
            elif is_computed and self.size and is_inexact(each):
                # Statistics, such as a mean or the rstd that a norm saves, stay in fp32.
                each.copy_(self._moved(each, inner if is_sum or place else step))
        if name == "native_layer_norm_backward" and result[0] is not None:
            terms = args[0] * args[4] * (1 if args[5] is None else args[5])  # which may all cancel
            result[0].add_(self._moved(terms, inner) - terms)
        return result

    def _is_decision(self, name: str, operands: list[torch.Tensor], result: torch.Tensor) -> bool:
        source = operands[-1 if name == "copy" else 0] if operands else result
        if not any(each.is_floating_point() for each in operands) or result.is_complex():
            return False
        if not result.is_floating_point() or _ROUNDINGS.fullmatch(name):
            return True
        is_narrowed = name in ("_to_copy", "copy") and result.itemsize < min(source.itemsize, 4)
        return is_narrowed and torch.finfo(result.dtype).eps > 16 * self.arithmetic.step

    def _decide(self, result: torch.Tensor) -> None:
        if self.imposed is not None:
            result.copy_(self.imposed[len(self.decisions)])
        self.decisions.append(result.clone())

    def _moved(self, value: Any, unit: float) -> Any:
        if not (self.size and isinstance(value, torch.Tensor) and is_inexact(value)):
            return value
        if value.itemsize == 1:
            return value
        # Less than a last bit of the tensor's own dtype would be rounded away.
        most = max(abs(self.size) * unit, torch.finfo(value.dtype).eps)
        draws = torch.as_tensor(self._random.uniform(-1, 1, tuple(value.shape)))
        draws = (draws + 0.5 * draws.sign()) * (1 if self.size > 0 else -1)
        change = value * draws * most
        if unit > self.arithmetic.inner and (lost := self.arithmetic.underflow):
            change += value.abs().clamp(max=lost / 2) * draws
        return (value + change.nan_to_num(0, 0, 0)).to(value.dtype)


def _rounds(operator: Overload, name: str, args: tuple[Any, ...]) -> bool:
    """Whether it is arithmetic on elements. Scaling by a power of two is exact in any kernel."""
    if torch.Tag.pointwise not in operator.tags or _EXACT.fullmatch(name):
        return False
    factors = {"mul": args[:2], "div": args[1:2]}.get(name, ())
    return not any(map(_is_power_of_two, factors))


def _is_power_of_two(value: Any) -> bool:
    tensor = torch.as_tensor(value)
    return not tensor.is_complex() and bool((tensor.double().frexp().mantissa.abs() == 0.5).all())


def _tensors(values: Any) -> list[torch.Tensor]:
    leaves: list[Any] = []
    map_leaves(list(values) if isinstance(values, tuple) else values, leaves.append)
    return [each for each in leaves if isinstance(each, torch.Tensor)]


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
