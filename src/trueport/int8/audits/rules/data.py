"""The clipped share and the signal-to-noise ratio of each tensor, on real data."""

from collections.abc import Iterator

from trueport.int8.audits.cache import Entry
from trueport.int8.audits.context import Context
from trueport.int8.codes.audit import CODES
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.report.text import counted, detailed, figure

# A sound INT8 tensor has 30 to 40 dB.
_POOR, _HOPELESS, _WORTH_GAINING = 20, 10, 6


def noisy(context: Context) -> Iterator[Diagnostic]:
    if not (measured := context.measured):
        return
    groups: dict[str, list[Entry]] = {}
    entries = [each for each in context.unblamed if each.name in measured]
    for entry in sorted(entries, key=lambda each: measured[each.name].decibels):
        seen = measured[entry.name]
        if _is_rectified(context, entry):
            continue
        if seen.decibels < min(_POOR, seen.best_decibels - _WORTH_GAINING):
            kind = "clipped-tensor" if seen.is_clipped else "coarse-tensor"
            groups.setdefault(kind, []).append(entry)
        elif seen.decibels < _HOPELESS:
            groups.setdefault("coarse-tensor/any-range", []).append(entry)
    for kind, group in groups.items():
        message = detailed({each.name: _figures(context, each) for each in group})
        yield context.blame(kind, group, message)

    worst = min(measured, key=lambda name: measured[name].decibels)
    decibels = {name: round(seen.decibels, 2) for name, seen in measured.items()}
    message = (
        f"{sorted(decibels.values())[len(decibels) // 2]:.0f} dB in the median of "
        f"{counted(len(measured), 'tensor')}, and {decibels[worst]:.0f} dB in this one, the least"
    )
    yield CODES.one("signal-to-noise", worst, message, decibels)
    shares = {name: seen.clipped_share for name, seen in measured.items()}
    worst = max(shares, key=shares.__getitem__)
    message = f"{shares[worst]:.2%} of this tensor's values are clipped, and of no other more"
    yield CODES.one("clipped-share", worst, message, shares)


def _is_rectified(context: Context, entry: Entry) -> bool:
    """A ReLU discards the negative values, so clipping those is no loss."""
    assert context.resolved
    value = context.resolved.values[entry]
    return {node.op_type for node in value.consumers()} == {"Relu"} and not value.is_graph_output()


def _figures(context: Context, entry: Entry) -> str:
    seen = context.measured[entry.name]
    return (
        f"{seen.decibels:.0f} dB and {seen.clipped_share:.1%} clipped "
        f"at range {figure(entry.amax)}; "
        f"{figure(seen.best_range)} gives {seen.best_decibels:.0f} dB"
    )
