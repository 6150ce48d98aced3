"""What the names of Ascend's entry points, such as `aclnnInplaceZero`, say of an operator."""

import re
from collections import defaultdict
from functools import cache

from trueport.torch_private import Overload, find_operator, operator_names, overloads

# Arguments that steer Ascend's hardware and mean nothing to ATen.
HARDWARE_ARGUMENTS = {"cubeMathType", "cube_math_type"}

# Entry points that are not named after their ATen operator.
_RENAMED = {"reducesum": "sum", "swhere": "where", "batchmatmul": "bmm"}


def is_in_place(aclnn_name: str) -> bool:
    return "Inplace" in aclnn_name


def is_written(parameter: str) -> bool:
    return bool(re.fullmatch(r".*Ref(Optional)?|out(put)?|.*Out", parameter))


def plain_name(parameter: str) -> str:
    """ATen's `self`, `keepdim` and `bias` are `selfRef`, `keepDim` and `biasOptional` there."""
    return parameter.lower().replace("_", "").removesuffix("optional").removesuffix("ref")


def candidates(aclnn_name: str) -> list[list[Overload]]:
    """Groups of overloads. A later group matters only if none in an earlier one fits."""
    stem = _squeeze(aclnn_name).removeprefix("aclnn")
    in_place = stem.startswith("inplace")
    stem = stem.removeprefix("inplace")
    stem = _RENAMED.get(stem, stem)
    stems = [stem, stem[:-1] + "scalar"] if stem.endswith("s") else [stem]  # Adds is add.Scalar
    return [
        [overload for name in names for overload in overloads(find_operator(name))]
        for stem in stems
        for private in (False, True)
        if (names := sorted(_index().get((stem, in_place, private), ())))
    ]


def _squeeze(name: str) -> str:
    return name.strip().lower().replace("_", "").replace(".", "")


@cache
def _index() -> dict[tuple[str, bool, bool], set[str]]:
    """ATen names by their letters, alone and with the overload's: EqScalar is eq.Scalar."""
    index = defaultdict(set)
    for qualified in operator_names():
        namespace, _, full = qualified.partition("::")
        name = full.partition(".")[0]
        if namespace == "aten" and not name.startswith("__"):
            for spelling in (name, full):
                key = _squeeze(spelling), name.endswith("_"), name.startswith("_")
                index[key].add(f"aten::{spelling}")
    return index
