"""How much one of PyTorch's operators computes. To make or move data is no work."""

from typing import Any

from trueport.check.sources.generated.sizes.cost import products_of
from trueport.check.sources.generated.sizes.shortcuts import name_of, tensors_in
from trueport.torch_private import Intercept, Overload

_MOVING = {
    *("_to_copy", "copy_", "clone", "cat", "stack", "repeat", "constant_pad_nd", "_unsafe_view"),
    *("fill_", "zero_", "set_", "resize_", "lift_fresh_copy", "_local_scalar_dense"),
}


def work_of(operator: Overload, args: tuple[Any, ...], result: Any) -> int:
    """Its multiply-adds, or else the elements that it goes through."""
    name, given, made = name_of(operator), tensors_in(args), tensors_in(result)
    if operator.is_view or name in _MOVING or takes_only_a_shape(operator) or not (given and made):
        return 0
    return products_of(name, args, made[0]) or max(each.numel() for each in (*given, *made))


def takes_only_a_shape(operator: Overload) -> bool:
    return name_of(operator).endswith("_like") or name_of(operator).startswith("new_")


class Tally(Intercept):
    def __init__(self) -> None:
        super().__init__(self._count)
        self.work = 0

    def _count(self, operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = operator(*args, **kwargs)
        self.work += work_of(operator, args, result)
        return result
