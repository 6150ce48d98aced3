"""How much of the cache is in the model, and how much of the model in the cache."""

from collections import Counter
from collections.abc import Iterator

from trueport.int8.audits import names
from trueport.int8.audits.evidence import Evidence
from trueport.int8.findings import Concern, about, finding
from trueport.onnx_graph.layers import factors, layers_of
from trueport.onnx_graph.messages import counted, listed


def missing(evidence: Evidence) -> Iterator[Concern]:
    binding = evidence.binding
    assert binding
    layers = layers_of(binding.model)
    gaps = [
        [str(v.name) for v in factors(layer) if v not in binding.constant and not binding.entry(v)]
        for layer in layers
    ]
    tensors = [*dict.fromkeys(name for gap in gaps for name in gap)]
    message = (
        f"{sum(map(bool, gaps)):,} of {counted(len(layers), 'layer')} lack a scale for an input"
    )
    yield from about("missing-scale", tensors, f"{message}: {listed(tensors, 3)}")


def resolved(evidence: Evidence) -> Iterator[Concern]:
    everything = evidence.cache.entries.values()
    entries = [each for each in everything if not names.BROADCAST.fullmatch(each.name)]
    unknown = [each.name for each in entries if each.kind == "unknown"]
    known, broadcasts = len(entries) - len(unknown), len(everything) - len(entries)
    message = f"resolved {known:,} of {counted(len(entries), 'name')}"
    message += f", besides {counted(broadcasts, 'broadcast')}" if broadcasts else ""
    message += f"; not in the model: {listed(unknown, 3)}" if unknown else ""
    measures = {"names": len(entries), "resolved": known, "broadcasts": broadcasts}
    measures |= Counter(each.kind for each in entries)
    yield finding("resolved-names", evidence.cache.path, message, measures=measures), unknown
