"""Words for where the wrong elements of an output lie, and for what they hold."""

import math

import torch

from trueport.tensors.host import widen

_LISTED = 4  # rows or columns, which are named one by one


def describe_pattern(
    wrong: torch.Tensor, actual: torch.Tensor, expected: torch.Tensor
) -> str | None:
    """Where the wrong elements lie and what they hold, which often names the bug."""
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
            lines_are = "rows" if axis == len(shape) - 2 else f"along axis {axis}"
            return f"{part} of the {shape[axis]} {lines_are}"
    if block := _block(wrong):
        return block
    flat = wrong.reshape(1, -1)
    part, stretch = _part(flat), _stretch(flat)
    if not part and stretch and 1 < len(stretch) < wrong.numel():
        part = f"positions {stretch[0]:,} to {stretch[-1]:,}"
    return part and f"{part} of the {wrong.numel():,} elements"


def _stretch(lines: torch.Tensor) -> range | None:
    """The neighbouring columns that are wrong in all lines, if no others are."""
    hit = lines.any(0).nonzero().view(-1)
    stretch = range(int(hit[0]), int(hit[-1]) + 1)
    return stretch if int(lines.sum()) / len(lines) >= 0.9 * len(stretch) - 0.1 else None


def _part(lines: torch.Tensor) -> str | None:
    """Which columns are wrong in all lines, if they are at one end or at even steps."""
    length, hit = lines.shape[1], lines.any(0).nonzero().view(-1)
    first, last = int(hit[0]), int(hit[-1])
    if (stretch := _stretch(lines)) and (count := len(stretch)) < length:
        if last == length - 1:
            if first == 1 and count > 1:
                return "all but the first"
            return "the last" if count == 1 else f"the last {count:,}"
        if first == 0:
            return "the first" if count == 1 else f"the first {count:,}"
        return None
    steps = hit.diff().unique()
    step = int(steps[0]) if len(steps) == 1 and len(hit) > 2 else 0
    is_full = int(lines.sum()) / len(lines) >= 0.9 * len(hit)
    if step > 1 and first < step and last + step >= length and is_full:
        return f"one in every {step:,}, from position {first},"
    return None


def _block(wrong: torch.Tensor) -> str | None:
    """A stretch or a few places along each axis, as in "rows 2 to 4, column 7"."""
    hits = [each.unique().tolist() for each in wrong.nonzero().unbind(1)]
    if wrong.dim() < 2 or int(wrong.sum()) < max(2, 0.9 * math.prod(map(len, hits))):
        return None
    words = []
    for axis, hit in enumerate(hits):
        if len(hit) == wrong.shape[axis]:
            continue
        if (span := _span(hit)) is None:
            return None
        noun = {1: "column", 2: "row"}.get(wrong.dim() - axis)
        words.append(f"{noun}{span}" if noun else f"position{span} along axis {axis}")
    return ", ".join(words) or None


def _span(hit: list[int]) -> str | None:
    """What follows the noun, with the ending of its plural."""
    if len(hit) == 1:
        return f" {hit[0]:,}"
    if len(hit) > 2 and len(hit) >= 0.9 * (hit[-1] - hit[0] + 1):
        return f"s {hit[0]:,} to {hit[-1]:,}"
    if len(hit) <= _LISTED:
        return f"s {', '.join(f'{each:,}' for each in hit[:-1])} and {hit[-1]:,}"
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
