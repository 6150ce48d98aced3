"""The probes, in the order in which they run: those that can name a cause come first."""

from trueport.check.probes import contract, gradients, layout, memory, special, state, values
from trueport.check.trial import Probe

PROBES = {
    "memory": Probe(memory.examine, memory.watch),
    "contract": Probe(contract.examine, contract.watch),
    "values": Probe(values.examine),
    "state": Probe(state.examine),
    "layout": Probe(layout.examine),
    "special": Probe(special.examine),
    "gradients": Probe(gradients.examine),
}
