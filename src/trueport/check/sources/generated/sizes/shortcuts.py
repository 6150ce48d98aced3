"""Results on `meta` for the commonest operators, whose own meta kernels are slow Python.

Those take milliseconds a call, and import the compiler when first used.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from trueport.tensors.host import flatten
from trueport.torch_private import Overload, out_arguments

Shape = tuple[int, ...]

_FACTORIES = {"empty", "zeros", "ones", "full", "rand", "randn", "randint"}
_FILLS = {"uniform_", "normal_", "bernoulli_", "fill_", "zero_"}
_NORMS = {"native_batch_norm", "native_layer_norm", "native_group_norm"}
_ALONG_AXIS = {"_softmax", "_log_softmax", "_safe_softmax", "cumsum", "cumprod", "triu", "tril"}
_RECURRENT = {torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu}


def name_of(operator: Overload) -> str:
    return str(operator.overloadpacket.__name__)


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [tensor for member in value for tensor in tensors_in(member)]
    return [value] if isinstance(value, torch.Tensor) else []


def shape_ahead(operator: Overload, args: tuple[Any, ...]) -> Shape | None:
    """Of the result, for the operators that can make much from little."""
    name = name_of(operator)
    if name in _FACTORIES:
        return next(tuple(each) for each in args if isinstance(each, list))
    if name in {"mm", "bmm", "addmm", "baddbmm"}:
        return *args[-2].shape[:-1], args[-1].shape[-1]
    if torch.Tag.pointwise in operator.tags:
        return np.broadcast_shapes(*(each.shape for each in tensors_in(args)))
    return None


def on_meta(operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = name_of(operator)
    is_meta = all(each.is_meta or not each.ndim for each in tensors_in(args))
    if not is_meta or out_arguments(operator):
        return operator(*args, **kwargs)
    if name in _FILLS and args[0].is_meta:
        return args[0]
    if name in {"rand", "randn"} and kwargs.get("device") == torch.device("meta"):
        return torch.empty(args[0], dtype=kwargs.get("dtype"), device="meta")
    if name in _NORMS:  # their callers have checked the shapes, and drop the statistics
        return args[0].new_empty(args[0].shape), args[0].new_empty(0), args[0].new_empty(0)
    if name == "cat" and len({(each.ndim, each.dtype, each.device) for each in args[0]}) == 1:
        return _joined(*args)
    keeps_shape = name in _ALONG_AXIS or torch.Tag.pointwise in operator.tags
    if keeps_shape and any(each.is_meta for each in tensors_in(args)):
        return _pointwise(operator, args, kwargs)
    return operator(*args, **kwargs)


def _joined(tensors: list[torch.Tensor], axis: int = 0) -> torch.Tensor:
    shapes = [list(each.shape) for each in tensors]
    length = sum(shape[axis] for shape in shapes)
    for shape in shapes:
        shape[axis] = length
        if shape != shapes[0]:
            raise RuntimeError("the tensors differ along another axis than they are joined on")
    return tensors[0].new_empty(shapes[0])


def _pointwise(operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """One element on the host tells the dtype."""

    def one(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return torch.ones([1] * value.ndim, dtype=value.dtype, device="cpu")

    shape = np.broadcast_shapes(*(each.shape for each in tensors_in(args)))
    if name_of(operator).endswith("_"):
        if shape != args[0].shape:
            raise RuntimeError(f"a result of shape {shape} does not fit in place")
        return args[0]
    result = operator(*map(one, args), **kwargs)
    made = [torch.empty(shape, dtype=each.dtype, device="meta") for each in flatten(result)]
    return made[0] if isinstance(result, torch.Tensor) else tuple(made)


class OneStep(TorchFunctionMode):
    """Runs a recurrent layer on `meta` for one step, and tells `repeat` how many there are."""

    def __init__(self, repeat: Callable[[int, Callable[[], Any]], Any]) -> None:
        super().__init__()
        self._repeat = repeat

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        is_packed = len(args) > 3 and not isinstance(args[3], bool)
        if func not in _RECURRENT or kwargs or is_packed:
            return func(*args, **kwargs or {})
        axis = int(args[-1])  # batch_first
        steps, first = args[0].shape[axis], args[0].narrow(axis, 0, 1)
        output, *states = self._repeat(steps, lambda: func(first, *args[1:]))
        return output.new_empty(*args[0].shape[:2], output.shape[2]), *states
