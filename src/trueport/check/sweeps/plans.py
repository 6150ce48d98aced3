"""Turning a sample into a plan."""

import pickle

from trueport.backends.base import Backend
from trueport.check.kept.call import KeptCall
from trueport.check.kept.planner import HOST, on_copies, plan_call
from trueport.check.kept.rehearsal import rehearse
from trueport.check.plan import Plan
from trueport.check.sweeps.samples import Sample
from trueport.check.sweeps.scope import overload_named
from trueport.check.sweeps.variants import as_variant
from trueport.torch_private import runs_on_host


def plan_sample(sample: Sample, backend: Backend, seed: int) -> Plan:
    """The reference is the functional form if there is one, and else the dense run.

    Raises whatever the operator raises, if it does not take the sample.
    """
    operator = overload_named(sample.name)
    call = KeptCall(overload_named(sample.sibling or sample.name), *pickle.loads(sample.payload))
    if sample.sibling:
        call, functional = as_variant(call, operator, seed)
        if runs_on_host(operator):  # a variant may refuse what its functional form takes
            on_copies(call.bound(), HOST)([each.clone() for each in call.tensors])
        return plan_call(call, backend.device, seed, functional)
    if operator.namespace == "aten":
        return plan_call(call, backend.device, seed)
    home = Backend(HOST if runs_on_host(operator) else backend.device)
    return plan_call(call, backend.device, seed, receivers=rehearse(call, home).destinations)
