"""Saying in words where the wrong elements lie and what they hold, which often names the bug."""

import torch

from trueport.tensors.host import widen


def describe_pattern(
    wrong: torch.Tensor, actual: torch.Tensor, expected: torch.Tensor
) -> str | None:
    place = _place(wrong)
    content = _content(widen(actual)[wrong], widen(expected)[wrong])
    return "; ".join(filter(None, (place, content))) or None


def _place(wrong: torch.Tensor) -> str | None:
    """A few elements of a faulty stretch may be right by luck, so nine in ten are enough."""
    if wrong.numel() < 2:
        return None
    if wrong.all():
        return "every element"
    shape = wrong.shape
    for axis in reversed(range(len(shape))):
        lines = wrong.movedim(axis, -1).reshape(-1, shape[axis])
        if len(lines) > 1 and (part := _part(lines)):
            if axis == len(shape) - 1:
                return f"{part} of every row"
            return (
                f"{part} of the {shape[axis]} {'rows' if len(shape) == 2 else f'along axis {axis}'}"
            )
    part = _part(wrong.reshape(1, -1))
    return part and f"{part} of the {wrong.numel():,} elements"


def _part(lines: torch.Tensor) -> str | None:
    """Which columns are wrong in all lines."""
    length, hit = lines.shape[1], lines.any(0).nonzero().view(-1)
    first, last = int(hit[0]), int(hit[-1])
    found = int(lines.sum()) / len(lines)
    if last - first + 1 < length and found >= 0.9 * (last - first + 1) - 0.1:
        count = last - first + 1
        if last == length - 1:
            if first == 1 and count > 1:
                return "all but the first"
            return "the last" if count == 1 else f"the last {count:,}"
        if first == 0:
            return "the first" if count == 1 else f"the first {count:,}"
        return f"positions {first:,} to {last:,}" if count > 1 else None
    steps = hit.diff().unique()
    step = int(steps[0]) if len(steps) == 1 and len(hit) > 2 else 0
    if step > 1 and first < step and last + step >= length and found >= 0.9 * len(hit):
        return f"one in every {step:,}, from position {first},"
    return None


def _content(actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    if len(actual) < 3 or actual.is_complex():
        return None
    if actual.isnan().all():
        return "they are all NaN"
    if (actual == actual[0]).all():
        return f"they are all {float(actual[0]):g}"
    if (expected == expected[0]).all():
        return None
    ratio, difference = actual / expected, actual - expected
    for change, neutral, words in (
        (ratio, 1, "they are {:.7g} times the right values"),
        (difference, 0, "they are all off by {:+.4g}"),
    ):
        if change.std() < 0.05 * (change.mean() - neutral).abs():
            return words.format(float(change.median()))
    return None
