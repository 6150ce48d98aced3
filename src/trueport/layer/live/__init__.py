"""The parts that need torch. The rest of the layer imports this package late, and nothing in it."""

from trueport.layer.live.dispatcher import Registrations, has_kernel, is_from_python, read_namespace

__all__ = ["Registrations", "has_kernel", "is_from_python", "read_namespace"]
