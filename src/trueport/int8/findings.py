"""The findings of the INT8 commands: how grave each is, why it matters, and what to do."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import get_args

from trueport.int8.ranges.model import Ranges
from trueport.int8.ranges.tensorrt import DEFAULT_VERSION, LABEL, header_for
from trueport.int8.wording import counted
from trueport.report import CaseResult, Finding, Report
from trueport.report.model import Severity, Status

# code, or code and cause: severity, why, fix
_KINDS: dict[str, tuple[Severity, str | None, str | None]] = {
    "non-finite": (
        "error",
        "No range can be trusted after that, so nothing was written.",
        "Check that sample and its preprocessing. If the model is meant to compute such values, "
        "pass --exclude for the tensors that hold them.",
    ),
    "non-finite/contained": (
        "warning",
        "Masks do this on purpose. INT8 cannot hold such values, so these tensors got no range "
        "and their layers stay in float.",
        "If it is no mask, look for an overflow, a division by zero or the logarithm of zero.",
    ),
    "all-zero": (
        "warning",
        "The scale is 0, as in TensorRT's own caches, so any other value would be lost.",
        "Add samples that reach this part of the model, or pass --exclude to keep it in float.",
    ),
    "extreme-range": (
        "warning",
        "That is mostly an attention mask. In INT8 every ordinary value beside it would be 0.",
        "Pass --exclude to keep these layers in float.",
    ),
    "constant-input": (
        "warning",
        "Ranges measured on blank data do not fit real data.",
        "Check the data, unless this input is the same in production too.",
    ),
    "clipped-softmax": (
        "warning",
        "The largest probabilities carry the result, and in INT8 they would be cut off.",
        "Use the default method, or pass --exclude to keep these layers in float.",
    ),
    "inner-tensors": (
        "warning",
        "These layers have no range, so TensorRT runs them in float.",
        "To have them in INT8, export the branch or the body as a model of its own.",
    ),
    "inner-tensors/light": ("note", None, None),
    "unreadable-image": ("warning", "The ranges rest on the other images alone.", None),
    "ignored-data": ("note", None, None),
    "filled-batch": ("note", None, None),
    "input-range": ("note", None, "If production feeds another range, change the preprocessing."),
    "excluded": ("note", None, None),
    "cut-short": (
        "warning",
        "A scale that has lost hexadecimal digits reads as a tiny one.",
        "Check that the file was copied whole.",
    ),
    "unusable-scale": (
        "warning",
        "TensorRT writes such scales, but nothing can be quantized with them.",
        "Remove these entries if the tool that reads the file refuses them.",
    ),
    "unsigned-table": (
        "warning",
        "ONNX Runtime writes the largest value, not the largest magnitude: -9 to 2 becomes 2.",
        "If ONNX Runtime wrote this table, convert the calibration.json beside it.",
    ),
    "made-symmetric": ("note", None, None),
    "dropped-entries": ("note", None, None),
    "written": ("note", None, None),
    "written/version": (
        "note",
        "TensorRT may ignore a cache from another version, and calibrate again.",
        "Pass --tensorrt-version with the version on the device.",
    ),
    "written/label": (
        "note",
        f"trtexec takes only a header that ends in {LABEL}.",
        "If that is the reader, pass --tensorrt-version to have the header replaced.",
    ),
}


def finding(kind: str, subject: object, message: str, count: int = 1) -> Finding:
    severity, why, fix = _KINDS[kind]
    return Finding(
        code=kind.partition("/")[0],
        severity=severity,
        subject=str(subject),
        message=message,
        why=why,
        fix=fix,
        count=count,
    )


def written(ranges: Ranges, path: Path, to: str, origin: str) -> Finding:
    kind, message = "written", f"{counted(len(ranges.amax), 'range')} {origin}, as {to}"
    if to == "tensorrt":
        message += f" with the header {ranges.header or header_for(DEFAULT_VERSION)}"
        if ranges.header is None:
            kind = "written/version"
        elif not ranges.header.endswith(LABEL):
            kind = "written/label"
    return finding(kind, path, message)


Concern = tuple[Finding, Sequence[str]]  # a finding, and the subjects whose results point to it


def assemble(file: Path, statuses: Mapping[str, Status], concerns: Iterable[Concern]) -> Report:
    """A report with one result for each subject."""
    ordered = sorted(concerns, key=lambda concern: get_args(Severity).index(concern[0].severity))
    positions: dict[str, list[int]] = {}
    for position, (_, subjects) in enumerate(ordered):
        for subject in subjects:
            positions.setdefault(subject, []).append(position)
    results = [
        CaseResult(str(file), number, subject, status, tuple(positions.get(subject, ())))
        for number, (subject, status) in enumerate(statuses.items())
    ]
    return Report(findings=[each for each, _ in ordered], results=results)


def about(kind: str, names: Sequence[str], message: str) -> list[Concern]:
    """One finding for all these subjects, or none if there are none."""
    return [(finding(kind, names[0], message, len(names)), names)] if names else []
