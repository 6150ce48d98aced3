"""How much of the cache is in the model, and how much of the model in the cache."""

from collections import Counter
from collections.abc import Iterator

from trueport.int8.audits import names
from trueport.int8.audits.context import Context
from trueport.int8.codes.audit import CODES
from trueport.onnx_graph.diagnostics import Diagnostic
from trueport.onnx_graph.layers import factors, layers_of
from trueport.onnx_graph.messages import counted, listed


def missing(context: Context) -> Iterator[Diagnostic]:
    resolved = context.resolved
    assert resolved
    layers = layers_of(resolved.model)
    gaps = [
        [
            str(v.name)
            for v in factors(layer)
            if v not in resolved.constant and not resolved.entry(v)
        ]
        for layer in layers
    ]
    tensors = [*dict.fromkeys(name for gap in gaps for name in gap)]
    message = (
        f"{sum(map(bool, gaps)):,} of {counted(len(layers), 'layer')} lack a scale for an input"
    )
    yield from CODES.about("missing-scale", tensors, f"{message}: {listed(tensors, 3)}")


def resolved_names(context: Context) -> Iterator[Diagnostic]:
    everything = context.cache.entries.values()
    entries = [each for each in everything if not names.BROADCAST.fullmatch(each.name)]
    unknown = [each.name for each in entries if each.kind == "unknown"]
    known, broadcasts = len(entries) - len(unknown), len(everything) - len(entries)
    message = f"resolved {known:,} of {counted(len(entries), 'name')}"
    message += f", besides {counted(broadcasts, 'broadcast')}" if broadcasts else ""
    message += f"; not in the model: {listed(unknown, 3)}" if unknown else ""
    measures = {"names": len(entries), "resolved": known, "broadcasts": broadcasts}
    measures |= Counter(each.kind for each in entries)
    yield CODES.one("resolved-names", context.cache.path, message, measures, unknown)
