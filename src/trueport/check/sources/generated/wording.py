"""The sentences of a verdict."""

from collections.abc import Iterable, Sequence

from trueport.check.sources.generated.bench import Question
from trueport.check.sources.generated.draws import DRAWS, OWN
from trueport.check.sources.generated.formats.base import Sizes
from trueport.check.sources.generated.requests import Reply
from trueport.check.sources.generated.sizes.scales import Scales
from trueport.report.text import counted


def spelled(sizes: Sizes, names: Iterable[str]) -> str:
    return ", ".join(f"{name}={sizes[name]}" for name in names)


def where(scales: Scales, sizes: Sizes) -> str:
    text = spelled(sizes, scales.resizer.names) or "the problem's own sizes"
    if changed := scales.changed(sizes):
        text += f" (the problem has {spelled(scales.own, changed)})"
    return text


def conditions(question: Question, reply: Reply, names_values: bool) -> list[str]:
    """What is special about a call."""
    manner = question.manner
    special = {
        "when the same tensors hold new values": manner.reuses_tensors,
        "after many calls": manner.repeats and reply.idle_call is None,
        "in the call that tunes it, with no `reset_to_zero` or `restore_value`": manner.is_tuning,
        "in a timed call": manner.is_timed,
        "with programs in another order and other stale memory": manner.is_mirrored,
        f"with the configuration {reply.configuration}": manner.configuration,
        "with other weights loaded": question.redrawn,
    }
    words = [text for text, holds in special.items() if holds]
    if names_values and question.draw != OWN:
        words.append(f"on {DRAWS[question.draw].words} inputs")
    return words


def tried(right: Sequence[Question]) -> str:
    draws = dict.fromkeys(each.draw for each in right)
    shapes = {tuple(each.sizes.items()) for each in right}
    turns = {each.manner.configuration for each in right if each.sizes == right[0].sizes}
    parts = [
        f"on {', '.join(draws)} values",
        f"at {counted(len(shapes), 'set')} of sizes",
        *["with other weights"] * any(each.redrawn for each in right),
        *[f"under {len(turns)} configurations"] * (len(turns) > 1),
    ]
    return f"right in {counted(len(right), 'call')}: {'; '.join(parts)}"
