"""What counts as right. A standard is built from its options, and judges one output."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from trueport.atk.standards import ATK_STANDARDS, TAKE_FP32_REFERENCE, NoFormulaError
from trueport.check.reference.oracle import Expected
from trueport.check.standards import default
from trueport.errors import InputError
from trueport.tensors.comparison import Rejection

Rule = Callable[[torch.Tensor, Expected], Rejection | None]

STANDARDS: dict[str, Callable[[Mapping[str, Any]], Rule]] = {
    "default": lambda options: default.judge,
    **ATK_STANDARDS,
}


@dataclass(frozen=True)
class Standard:
    name: str = "default"
    rule: Rule = default.judge
    note: str | None = None
    advises: bool = True  # it names the narrower type that would explain an error, at some cost
    is_plugin: bool = False  # then it judges equal and random outputs too

    def judge(self, actual: torch.Tensor, expected: Expected) -> Rejection | None:
        try:
            return self.rule(actual, expected)
        except NoFormulaError:
            return default.judge(actual, expected)

    @property
    def takes_fp32_reference(self) -> bool:
        return self.is_plugin or self.name in TAKE_FP32_REFERENCE


def standard_for(name: str, options: Mapping[str, Any]) -> Standard:
    try:
        if name not in STANDARDS:
            raise NoFormulaError
        return Standard(name, STANDARDS[name](options))
    except NoFormulaError:
        label = " ".join(filter(None, (name, str(options.get("type", "")))))
        return Standard(note=f"no formula is published for {label}, so trueport's own is used")
    except ValueError as error:
        raise InputError(f"standard.acc.{name}.{error}") from None
