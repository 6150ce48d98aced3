"""Reading the dispatcher's operators, and registering kernels for them."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import torch

from trueport import torch_private
from trueport.backends.library import load_library
from trueport.layer.live.kernel import make_kernel
from trueport.layer.plan import AUTOGRAD_KEYS, Plan
from trueport.schema import Position, Schema, parse_schema

_KEY = "ADInplaceOrView"


def read_namespace(namespace: str, libraries: Sequence[str]) -> list[Schema]:
    for library in libraries:
        load_library("--load", library)
    schemas = []
    for name in sorted(torch_private.operator_names()):
        if name.startswith(f"{namespace}::") and (text := torch_private.schema_text(name)):
            schema = parse_schema(text, Position(name, 1))
            is_composite = torch_private.has_kernel(name, "CompositeImplicitAutograd")
            schemas.append(replace(schema, position=None, is_composite=is_composite))
    return schemas


def has_kernel(schema: Schema) -> bool:
    return torch_private.has_kernel(schema.full_name, _KEY)


def is_from_python(schema: Schema) -> bool:
    return torch_private.has_python_kernel(schema.namespace, schema.local_name, _KEY)


class Registrations:
    """The kernels last only while this object does."""

    def __init__(self, namespace: str, plans: Sequence[Plan]) -> None:
        self.library = torch.library.Library(namespace, "IMPL")
        try:
            with warnings.catch_warnings():
                # A kernel that misses a write is replaced on purpose.
                warnings.filterwarnings("ignore", "Warning only once for all operators")
                for plan in plans:
                    self._register(plan)
        except BaseException:
            self.remove()
            raise

    def _register(self, plan: Plan) -> None:
        name = plan.schema.local_name
        self.library.impl(name, make_kernel(plan), _KEY, with_keyset=True)
        for key in AUTOGRAD_KEYS if plan.falls_through else ():
            if not torch_private.has_kernel(plan.schema.full_name, key):
                self.library.impl(name, torch.library.fallthrough_kernel, key)

    def remove(self) -> None:
        torch_private.unregister(self.library)
