"""A script that shows a part's fault, with torch and the user's code alone."""

import io
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

import torch
from torch import fx

from trueport.backends.base import Backend
from trueport.check.scripts.literals import loading
from trueport.check.scripts.writer import comparison
from trueport.check.sources.model.piece import Comparison
from trueport.check.trial.compare import Discrepancy
from trueport.report.files import replacing

_SCRIPT = """\
# The smallest part of a model that differs from eager PyTorch (torch {version})
import importlib
import pathlib
import sys
from math import inf, nan

import torch
from torch import device

{loading}
data = torch.load(pathlib.Path(__file__).with_suffix(".pt"))


class Part(torch.nn.Module):
    def __init__(self):
        super().__init__()
        for name, each in data["weights"].items():
            if each.requires_grad:
                self.register_parameter(name, torch.nn.Parameter(each))
            else:
                self.register_buffer(name, each)

{forward}


def run(function, part, device):
    inputs = [x.detach().to(device).requires_grad_(x.requires_grad) for x in data["inputs"]]
    with torch.set_grad_enabled({is_training}):
        results = function(*inputs)
    results = [results] if torch.is_tensor(results) else results
{picking}


part = Part()
expected = run(part, part, "cpu")
kernel = ported = Part().to({device!r})
{porting}
actual = run(kernel, ported, {device!r})
{comparison}
"""
_GRADIENT = """\
pairs = zip(results, data["incoming"])
total = sum((each * incoming.to(device)).sum() for each, incoming in pairs if each.requires_grad)
leaves = [each for each in (*inputs, *part.parameters()) if each.requires_grad]
return torch.autograd.grad(total, leaves[{}], materialize_grads=True)[0]"""


def save_script(
    path: Path,
    compared: Comparison,
    code: str,
    found: Discrepancy,
    backend: Backend,
    libraries: Sequence[str],
) -> list[Path]:
    """The files that were written. A part that holds another graph, as `cond` does, gets none."""
    piece, position = compared.piece, found.key.position if found.key else 0
    assert isinstance(piece.module, fx.GraphModule)
    if any(piece.module.children()):
        return []
    picking = _GRADIENT if code == "wrong-gradient" else "return results[{}].detach()"
    text = _SCRIPT.format(
        version=torch.__version__,
        loading="\n".join(dict.fromkeys(line for each in libraries for line in loading(each))),
        forward=indent(piece.module.code.strip(), "    "),
        is_training=bool(compared.slots),
        picking=indent(picking.format(position), "    "),
        device=str(backend.device),
        porting="\n".join(backend.script_lines()),
        comparison=comparison(found),
    )
    data = {"inputs": [*piece.inputs], "weights": piece.weights, "incoming": compared.incoming}
    torch.save(data, content := io.BytesIO())
    with replacing(path) as file, replacing(path.with_suffix(".pt")) as beside:
        file.write(text)
        beside.buffer.write(content.getvalue())
    return [path, path.with_suffix(".pt")]
