"""Generate, install and audit PyTorch's in-place and view layer, and lint schemas."""

from trueport.layer.auditing.run import audit
from trueport.layer.generating import generate
from trueport.layer.installing import Installation, install
from trueport.layer.linting import lint

__all__ = ["Installation", "audit", "generate", "install", "lint"]
