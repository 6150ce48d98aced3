"""Turning a sample into a plan."""

import pickle

from trueport.backends.base import Backend
from trueport.check.kept.call import KeptCall
from trueport.check.kept.planner import plan_call
from trueport.check.plan import Plan
from trueport.check.sweeps.samples import Sample
from trueport.check.sweeps.scope import overload_named
from trueport.check.sweeps.variants import as_variant
from trueport.tensors.host import HOST, Function
from trueport.tensors.placement import OnCopies
from trueport.torch_private import runs_on_host


def call_of(sample: Sample, seed: int) -> tuple[KeptCall, Function | None]:
    """The call, and its functional form if that can be its reference."""
    call = KeptCall(overload_named(sample.sibling or sample.name), *pickle.loads(sample.payload))
    return as_variant(call, overload_named(sample.name), seed) if sample.sibling else (call, None)


def plan_sample(sample: Sample, backend: Backend, seed: int) -> Plan:
    """Raises whatever the operator raises, if it does not take the sample."""
    call, functional = call_of(sample, seed)
    if sample.sibling and runs_on_host(call.operator):  # it may refuse what its sibling takes
        OnCopies(call.bound(), HOST)([each.clone() for each in call.tensors])
    return plan_call(call, backend.device, seed, functional)
