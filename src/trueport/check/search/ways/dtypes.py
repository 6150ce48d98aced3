"""Other dtypes: for all the floating arguments, or for one argument alone."""

import re
from collections.abc import Iterator
from typing import Any

import torch

from trueport.check.reference.arithmetic import PRECISIONS, STEPS
from trueport.check.search.legal.example import Example, is_finite
from trueport.check.search.legal.facts import Facts
from trueport.check.search.space import EVERY, Change
from trueport.check.search.ways.draft import Draft, require
from trueport.tensors.host import dtype_name, flatten, widen
from trueport.torch_private import Intercept, Overload

_FLOATS = torch.float32, torch.bfloat16, torch.float16, torch.float64
_DTYPES = {dtype_name(each): each for each in (*_FLOATS, torch.int32, torch.int64)}
_MOVES = re.compile(r"empty|zeros|clone|copy_|set_")
_ALONE = {
    torch.float32: [torch.bfloat16],
    torch.bfloat16: [torch.float32, torch.float16],
    torch.float16: [torch.float32, torch.bfloat16],
    torch.int32: [torch.int64],
    torch.int64: [torch.int32],
}


def options(example: Example, facts: Facts) -> Iterator[Change]:
    def is_taken(slots: list[int], dtype: torch.dtype) -> bool:
        cast = {slot: example.tensors[slot].to(dtype) for slot in slots}
        return is_finite(example.ask(example.with_tensors(cast))) or not is_finite(example.baseline)

    def doubt(slots: list[int], dtype: torch.dtype) -> str:
        is_new = dtype.itemsize == 2 and all(each.itemsize > 2 for each in _floats(example))
        is_meant = not is_new or _provides_for(example, slots, dtype)
        return (
            "" if is_meant else "neither function widens them, so they may be meant for fp32 alone"
        )

    main = _main(example)
    if main and not {example.operands[slot].name for slot in main} & facts.pinned:
        usual = example.tensors[main[0]].dtype
        subject = "the floating arguments are" if main[1:] else f"`{_name(example, main[0])}` is"
        for dtype in (each for each in _FLOATS if each != usual and is_taken(main, each)):
            words, why = f"{subject} {{}}", doubt(main, dtype)
            yield Change("dtype", EVERY, dtype_name(dtype), words, why, dtype_name(usual))
    for slot, operand in enumerate(example.operands):
        name, usual = operand.name, example.tensors[slot].dtype
        if operand.is_weight or {name, operand.argument} & facts.pinned:
            continue
        for dtype in _ALONE.get(usual, ()) if [slot] != main else ():
            if slot not in example.sharing.slots and is_taken([slot], dtype):
                words = f"`{name}` alone is {{}}"
                why = doubt([slot], dtype)
                yield Change("dtype", name, dtype_name(dtype), words, why, dtype_name(usual))


def apply(draft: Draft, change: Change) -> None:
    main, dtype = _main(draft.example), _DTYPES[str(change.value)]
    floats = [slot for slot in draft.added.values() if draft.tensors[slot].is_floating_point()]
    for slot in draft.slots(change, main + floats):
        old = draft.tensors[slot]
        new = old.to(dtype)
        if dtype.is_floating_point:
            is_lost = (widen(new).isinf() != old.isinf()).any()
            require(not is_lost and widen(old).abs().sum() >= _least(old, dtype))
            draft.precision = _narrowest(draft.precision, dtype_name(old.dtype), dtype_name(dtype))
        else:
            require(torch.equal(new.to(old.dtype), old))
        draft.put(slot, new)


def _floats(example: Example) -> list[torch.Tensor]:
    return [each for each in example.tensors if each.is_floating_point()]


def _provides_for(example: Example, slots: list[int], dtype: torch.dtype) -> bool:
    """Code made of PyTorch's operators runs in any dtype, whether or not its author meant it to."""
    made: set[tuple[bool, torch.dtype]] = set()  # from narrow tensors, and whether by a cast

    def run(operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = operator(*args, **kwargs)
        is_arithmetic = operator.namespace == "aten" and not operator.is_view
        is_narrow = any(isinstance(each, torch.Tensor) and each.dtype == dtype for each in args)
        if is_arithmetic and is_narrow and not _MOVES.search(operator.name()):
            made.update(("_to_copy" in operator.name(), each.dtype) for each in flatten(result))
        return result

    narrow = example.with_tensors({slot: example.tensors[slot].to(dtype) for slot in slots})
    with Intercept(run):
        example.run_kernel(narrow)
        is_opaque = (False, dtype) not in made
        example.ask(narrow)
    is_operator = isinstance(example.problem.callees[0], Overload)
    return is_operator or is_opaque or any(is_cast and e.itemsize > 2 for is_cast, e in made)


def _name(example: Example, slot: int) -> str:
    return example.operands[slot].name


def _main(example: Example) -> list[int]:
    """The floats in the first one's dtype. Others, such as fp32 scales, differ for a reason."""
    dtypes = [each.dtype for each in example.tensors]
    first = next((each for each in dtypes if each in _FLOATS), None)
    return [slot for slot, each in enumerate(dtypes) if each == first]


def _least(tensor: torch.Tensor, dtype: torch.dtype) -> float:
    """The sum of sizes below which most elements would be subnormal."""
    return float(torch.finfo(dtype).tiny * 8 * tensor.count_nonzero())


def _narrowest(stated: str | None, *dtypes: str) -> str | None:
    """A kernel may compute in either dtype, but keeps its totals wide unless that was stated."""
    order = list(PRECISIONS)
    names = [each for each in (stated and stated.removesuffix(STEPS), *dtypes) if each in order]
    if not names:
        return stated
    name = max(filter(None, names), key=order.index)
    has_narrow_totals = stated in order[order.index("fp16") :]
    return name if has_narrow_totals else name + STEPS
