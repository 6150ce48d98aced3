"""The report on a written Q/DQ model, whether from ranges, data or a recipe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from trueport.errors import InputError
from trueport.int8.codes.quantize import CODES
from trueport.int8.qdq.plan import Reason
from trueport.int8.targets.base import Target
from trueport.onnx_graph.diagnostics import Diagnostic, build_report
from trueport.onnx_graph.traversal import key, placed, title
from trueport.report import Report
from trueport.report.model import Status
from trueport.report.pictures import Profile
from trueport.report.text import counted, detailed


@dataclass(frozen=True)
class Coverage:
    """What became of each layer. Both mappings go by a layer's key."""

    layers: Sequence[ir.Node]
    floats: Mapping[str, Reason]
    costs: Mapping[str, int | None]  # multiply-adds, if the shapes are known
    added: int = 0  # multiply-adds in float that the float model does not have

    @property
    def total(self) -> int:
        return sum(filter(None, self._live().values())) + self.added

    @property
    def share(self) -> float:
        """Of the multiply-adds, in INT8."""
        quantized = (cost or 0 for name, cost in self.costs.items() if name not in self.floats)
        return sum(quantized) / (self.total or 1)

    def require_int8(self, fp16: bool) -> None:
        if len(self.floats) == len(self.layers):
            reasons = detailed({name: reason.kind for name, reason in self._by_title().items()})
            advice = "; for FP16 alone, use `trueport half`" * fp16
            raise InputError(f"no layer can be quantized: {reasons}{advice}")

    def written(
        self, target: Target, files: Sequence[Path], are_assumed: bool = False
    ) -> Diagnostic:
        count = len(self.layers) - len(self.floats)
        message = f"{count:,} of {counted(len(self.layers), 'layer')} in INT8"
        measures: dict[str, float] = {"layers": len(self.layers), "int8_layers": count}
        if self.total:
            measures["int8_share"] = self.share
            message += f", with {self.share:.1%} of the multiply-adds"
            if unknown := [*self._live().values()].count(None):
                message += f" (not counting {counted(unknown, 'layer')} of unknown shape)"
            elif are_assumed:
                message += " (at an assumed input size)"
        size = measures["bytes"] = sum(file.stat().st_size for file in files)
        message += f"; {size / 1e6:,.1f} MB" + (f", with {files[0].name}" if len(files) > 1 else "")
        return CODES.one("written", files[-1], message, measures, fix=target.advice)

    def report(
        self, path: Path, found: Sequence[Diagnostic], last: Sequence[Diagnostic], profile: Profile
    ) -> Report:
        """The layers in float are told between `found` and `last`."""
        statuses: dict[str, Status] = {
            title(layer): "skipped" if key(layer) in self.floats else "passed"
            for layer in self.layers
        }
        statuses |= {each.finding.subject: "failed" for each in found if each.is_error}
        return build_report(path, statuses, [*found, *self._left_in_float(), *last], profile)

    def _live(self) -> dict[str, int | None]:
        """A runtime computes a layer of constants once, before any run."""
        constant = Reason("constant")
        return {n: cost for n, cost in self.costs.items() if self.floats.get(n) != constant}

    def _by_title(self) -> dict[str, Reason]:
        return {title(n): self.floats[key(n)] for n in self.layers if key(n) in self.floats}

    def _left_in_float(self) -> Iterator[Diagnostic]:
        reasons = self._by_title()
        places = {title(each): placed(each.outputs[0], title(each)) for each in self.layers}
        for kind in dict.fromkeys(reason.kind for reason in reasons.values()):
            details = {name: each.detail for name, each in reasons.items() if each.kind == kind}
            shown = {places[name]: detail for name, detail in details.items()}
            message = f"left {counted(len(details), 'layer')} in float: {detailed(shown)}"
            yield from CODES.about(f"float-layer/{kind}", list(details), message)
