"""Accuracy standards. Each is built from its options, and judges one output."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from trueport.cases.model import Accuracy, Case
from trueport.cases.plugins.loader import Plugins
from trueport.check.standards import comparer, default, double, exact, mixed, single
from trueport.check.standards.base import Judge, Options, UnknownFormulaError, exactly
from trueport.errors import InputError

STANDARDS: dict[str, Callable[[Options], Judge]] = {
    "default": lambda options: default.judge,
    "single_bm": single.build,
    "mixed_tolerance_bm": mixed.build,
    "cv_fused_double_benchmark": double.build,
    "equal": lambda options: exact.equal,
    "md5": lambda options: exactly,
    "binary_standard_v2": lambda options: exactly,
    "stand_quantize": lambda options: exact.quantized,
}


@dataclass(frozen=True)
class Standard:
    name: str = "default"
    judge: Judge = default.judge
    note: str | None = None
    is_plugin: bool = False  # then it judges equal and random outputs too

    @property
    def takes_fp32_reference(self) -> bool:
        """Whether an output may be narrower than a reference that returns fp32."""
        return self.is_plugin or self.name in ("single_bm", "mixed_tolerance_bm")


def standard_for(accuracy: Accuracy) -> Standard:
    try:
        if accuracy.name not in STANDARDS:
            raise UnknownFormulaError
        return Standard(accuracy.name, STANDARDS[accuracy.name](accuracy.options))
    except UnknownFormulaError:
        name = " ".join(filter(None, (accuracy.name, str(accuracy.options.get("type", "")))))
        return Standard(note=f"no formula is published for {name}, so trueport's own is used")
    except ValueError as error:
        raise InputError(f"standard.acc.{accuracy.name}.{error}") from None


def comparer_for(name: str, plugins: Plugins, case: Case, file: Path) -> Standard | None:
    """A plugin's, which goes before a standard of the same name."""
    plugin = plugins.find("comparer", name, file)
    return Standard(name, comparer.build(plugin, case), is_plugin=True) if plugin else None
