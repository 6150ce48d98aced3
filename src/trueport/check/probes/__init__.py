"""The probes, in the order in which they run: those that can name a cause come first."""

from collections.abc import Callable
from dataclasses import dataclass

from trueport.check.probes import contract, gradients, layout, memory, special, state, values
from trueport.check.trial import Trial, Watcher


@dataclass(frozen=True)
class Probe:
    examine: Callable[[Trial], None]
    watch: Watcher | None = None  # sees every call, whichever probe makes it


PROBES = {
    "memory": Probe(memory.examine, memory.watch),
    "contract": Probe(contract.examine, contract.watch),
    "values": Probe(values.examine),
    "state": Probe(state.examine),
    "layout": Probe(layout.examine),
    "special": Probe(special.examine),
    "gradients": Probe(gradients.examine),
}
