"""Floating values: their scale, a common offset, and patterns that random data never has."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch

from trueport.check.search.legal.example import Example, is_finite, nearly_agree
from trueport.check.search.legal.facts import Facts
from trueport.check.search.legal.floats import Domain
from trueport.check.search.space import EVERY, Change
from trueport.check.search.ways.draft import Draft, named, require
from trueport.tensors.host import differing, widen

_UP, _DOWN = (8, 100, 3000, 1e6), (0.03, 1e-3, 1e-6)
_OFFSETS = 10, 1000, 1e5
_PLAIN = re.compile(r"[a-z]\d?|self|other|inputs?|logits|scores|hidden\w*|src|source|grad\w*")

Pattern = Callable[[torch.Tensor], torch.Tensor]  # of fp64 rows


def _with(rows: torch.Tensor, where: tuple[slice, ...], value: float) -> torch.Tensor:
    rows[where] = value
    return rows


def _middle(rows: torch.Tensor) -> tuple[slice, ...]:
    """A row, or the first half of the only one."""
    return (slice(len(rows) // 2, len(rows) // 2 + 1),) if len(rows) > 1 else _front(rows)


def _front(rows: torch.Tensor) -> tuple[slice, ...]:
    return slice(None), slice(rows.shape[1] * 3 // 4)


def _outlier(rows: torch.Tensor) -> torch.Tensor:
    rows[-1, -1] = 1000 * rows[-1, -1].sign() * rows.abs().mean()
    return rows


def _coarse(rows: torch.Tensor) -> torch.Tensor:
    step = rows.abs().mean().log2().round().exp2().nan_to_num(1) / 2
    return (rows.abs() / step).ceil().nan_to_num(0) * rows.sign() * step


# By what they need of a domain. Each name ends a sentence about the tensor.
_ANY: dict[str, Pattern] = {
    "has many equal values": _coarse,
    "has constant rows": lambda rows: rows[:, :1].expand(rows.shape),
    "rises along each row": lambda rows: rows.sort().values,
}
_UNBOUNDED: dict[str, Pattern] = {"has one element 1,000 times the others": _outlier}
_ZEROS: dict[str, Pattern] = {
    "has some zeros": lambda rows: _with(rows, (slice(None), slice(None, None, 3)), 0),
    "has a row of zeros": lambda rows: _with(rows, _middle(rows), 0),
    "is all zeros": torch.zeros_like,
}
_SIGNED: dict[str, Pattern] = {
    "is all positive": torch.abs,
    "is all negative": lambda rows: -rows.abs(),
}
_MIXED: dict[str, Pattern] = {
    "has both signs": lambda rows: rows * (torch.arange(rows.shape[1]) % 2 * 2 - 1)
}
_HIDING: dict[str, Pattern] = {
    "has -inf at the start of each row": lambda rows: _with(rows, _front(rows), -math.inf),
    "has a row of -inf": lambda rows: _with(rows, _middle(rows)[:1], -math.inf),
}
_PATTERNS = _ANY | _UNBOUNDED | _ZEROS | _SIGNED | _MIXED | _HIDING


def options(example: Example, facts: Facts) -> Iterator[Change]:
    floats = _floats(example, facts)
    for name, slot, domain in floats:
        # An author who draws from `rand` promises nothing, but a gate or a scale has a domain.
        is_bound = bool(domain.sign or domain.is_fraction) and not domain.structure
        if is_bound and _PLAIN.fullmatch(name) and _takes(example, slot, -3):
            wider = [_pattern(name, each) for each in _MIXED] * bool(domain.sign)
            wider += _within(example, name, slot, Domain())
            inside = list(_within(example, name, slot, domain))
            doubt = f"the example's `{name}` has one sign, or lies within 1"
            is_sure = name not in ("g", "p", "w", "t", "y") or len(floats) == 1
            yield from inside
            yield from (each if is_sure else replace(each, doubt=doubt) for each in wider)
        else:
            yield from _within(example, name, slot, domain)
    if len(slots := _unbounded(example, facts)) > 1:
        yield from _scales(example, EVERY, slots[0], Domain())
        yield from (_pattern(EVERY, each) for each in ("is all positive", "has many equal values"))


def apply(draft: Draft, change: Change) -> None:
    for slot in draft.slots(change, _unbounded(draft.example, draft.facts)):
        tensor, domain = draft.tensors[slot], draft.facts.contents[slot]
        assert isinstance(domain, Domain)
        require(tensor.numel())
        rows = widen(tensor).reshape(-1, tensor.shape[-1] if tensor.dim() else 1).clone()
        if isinstance(change.value, str):
            rows = _PATTERNS[change.value](rows)
        elif isinstance(change.value, int | float) and change.kind == "edge":
            rows = rows / rows.abs().max() * change.value
        elif isinstance(change.value, int | float):
            rows = rows + change.value if change.kind.startswith("offset") else rows * change.value
        varied = domain.conformed(rows.reshape(tensor.shape)).to(tensor.dtype)
        require(change.value in _HIDING or widen(varied).isfinite().all())
        draft.put(slot, varied)


def _floats(example: Example, facts: Facts) -> list[tuple[str, int, Domain]]:
    return [
        (name, slot, domain)
        for name, slot, domain in facts.free(example)
        if isinstance(domain, Domain) and example.tensors[slot].is_floating_point()
    ]


def _unbounded(example: Example, facts: Facts) -> list[int]:
    floats = _floats(example, facts)
    return [slot for _, slot, each in floats if not (each.is_fraction or each.structure)]


def _within(example: Example, name: str, slot: int, domain: Domain) -> Iterator[Change]:
    tensor = example.tensors[slot]
    if domain.structure:
        is_scalable = domain.structure.startswith(("is", "repeats")) and not domain.is_fraction
        yield from _scales(example, name, slot, domain) if is_scalable else ()
        return
    yield from _scales(example, name, slot, domain)
    if not domain.is_fraction and _is_wide(example):
        for sign, word in ((1, "up"), (-1, "down")):
            for offset in _OFFSETS if sign != -domain.sign and tensor.numel() > 1 else ():
                if offset * torch.finfo(tensor.dtype).eps < 1:  # or nothing is left of the values
                    words = f"`{name}` is offset by {{}}"
                    yield Change(f"offset {word}", name, sign * offset, words)
    patterns = [*_ANY] * (tensor.numel() > 1)
    patterns += [*_UNBOUNDED] * (tensor.numel() > 1 and not domain.is_fraction)
    patterns += [*_ZEROS] * (not domain.sign or domain.has_zeros)
    patterns += [*_SIGNED] * (not domain.sign)
    is_elementwise = _is_elementwise(example, slot)
    if not domain.sign and not is_elementwise and _hides_minus_infinity(example, slot):
        patterns += _HIDING
    yield from (_pattern(name, each) for each in patterns)
    if not domain.is_fraction and _is_wide(example):
        yield from _edges(name, tensor.dtype, is_elementwise)


def _pattern(name: str, pattern: str) -> Change:
    return Change(pattern, name, pattern, f"{named(name)} {pattern}")


def _scales(example: Example, name: str, slot: int, domain: Domain) -> Iterator[Change]:
    tensor = example.tensors[slot]
    typical = float(widen(tensor).abs().nan_to_num(0, 0, 0).mean())
    limits = torch.finfo(tensor.dtype)
    for kind, factors in (("scale up", () if domain.is_fraction else _UP), ("scale down", _DOWN)):
        for factor in factors[: None if _is_wide(example) else 1]:
            if 8 * limits.tiny < typical * factor < limits.max / 8:
                yield Change(kind, name, factor, f"{named(name)} is scaled by {{}}")


def _edges(name: str, dtype: torch.dtype, is_elementwise: bool) -> Iterator[Change]:
    """Where a square overflows or vanishes, and the largest value that there is."""
    limits, words = torch.finfo(dtype), f"the largest element of `{name}` is {{}}"
    doubt = "few programs have such values"
    if dtype.itemsize <= 2 and limits.max < 1e6:
        yield Change("edge", name, limits.max, words, "" if is_elementwise else doubt)
    elif is_elementwise and dtype != torch.float64:
        yield from (Change("edge", name, each, words) for each in (1e-25, 1e20))


def _is_wide(example: Example) -> bool:
    """Whoever computes in fp16 or fp8 has given up range as well."""
    return example.problem.precision not in ("fp16", "fp8")


def _takes(example: Example, slot: int, factor: float) -> bool:
    other = (widen(tensor := example.tensors[slot]) * factor).to(tensor.dtype)
    return is_finite(example.ask(example.with_tensors({slot: other})))


def _with_first(example: Example, slot: int, value: float) -> list[torch.Tensor] | None:
    tensor = widen(example.tensors[slot]).clone()
    tensor.view(-1)[:1] = value
    answer = example.ask(example.with_tensors({slot: tensor.to(example.tensors[slot].dtype)}))
    return list(answer.outputs.values()) if answer else None


def _is_elementwise(example: Example, slot: int) -> bool:
    usual, shape = example.baseline.outputs.values(), example.tensors[slot].shape
    outputs = _with_first(example, slot, 0.8125) if all(o.shape == shape for o in usual) else None
    pairs = zip(outputs or (), usual, strict=False)
    return bool(outputs) and all(differing(*pair).sum() <= 1 for pair in pairs)


def _hides_minus_infinity(example: Example, slot: int) -> bool:
    """As a softmax or a maximum does, for which it is how an element is masked."""
    tensor = example.tensors[slot]
    if tensor.itemsize < 2 or tensor.numel() < 4:
        return False
    hidden, low = (_with_first(example, slot, each) for each in (-math.inf, -3e4))
    if not hidden or not low or any(each.isnan().any() for each in hidden):
        return False
    if any(2 * each.isinf().sum() > each.numel() or each.isinf().sum() > 1 for each in hidden):
        return False
    without = [widen(b).where(widen(a).isfinite(), 0) for a, b in zip(hidden, low, strict=True)]
    # A sum has one infinite element too, but no other that has moved.
    moved = zip(hidden, example.baseline.outputs.values(), strict=True)
    is_sum = all(a.isinf().any() and differing(a, b).sum() == 1 for a, b in moved)
    return not is_sum and nearly_agree(hidden, without)
