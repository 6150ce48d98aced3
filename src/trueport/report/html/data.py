"""A report in the compact form that the page's script reads. All text is made printable."""

from dataclasses import asdict
from typing import Any

from trueport.report.model import CaseResult, Contents, Finding
from trueport.report.pictures import LayerProfile, TensorProfile
from trueport.report.text import details, printable


def page_data(report: Contents) -> dict[str, Any]:
    """Results that differ only in their id and time are of one kind, which is sent once."""
    kinds: dict[tuple[Any, ...], int] = {}
    files: dict[str, int] = {}
    kind_of = [
        kinds.setdefault(
            (files.setdefault(each.file, len(files)), each.subject, each.status, _calls(each)),
            len(kinds),
        )
        for each in report.results
    ]
    profile, is_timed = report.profile, any(each.seconds for each in report.results)
    return {
        "findings": [_finding(each) for each in report.findings],
        "files": [printable(each) for each in files],
        "kinds": [(file, printable(subject), *rest) for file, subject, *rest in kinds],
        "kindOf": kind_of,
        "ids": [str(each.id) for each in report.results],  # JavaScript would round a large one
        "seconds": [each.seconds for each in report.results] if is_timed else None,
        "probes": report.probes or (),
        "order": profile and profile.order,
        "tensors": [_tensor(each) for each in profile.tensors] if profile else (),
        "layers": [_layer(each) for each in profile.layers] if profile else (),
    }


def _calls(result: CaseResult) -> tuple[Any, ...]:
    """Its findings, and then the calls that the grid counts. A case is one such call."""
    calls = result.calls or ([] if result.probes is None else [result])
    return result.findings, *((c.dtype, c.status, c.probes or (), c.findings) for c in calls)


def _finding(finding: Finding) -> dict[str, Any]:
    memory = finding.memory
    return {
        "code": printable(finding.code),
        "severity": finding.severity,
        "subject": printable(finding.subject),
        "message": printable(finding.message),
        "accepted": bool(finding.accepted),
        "count": finding.count,
        "probe": finding.probe,
        "details": details(finding),
        "elements": finding.elements and asdict(finding.elements),
        "memory": memory and asdict(memory) | {"tensor": printable(memory.tensor)},
    }


def _tensor(tensor: TensorProfile) -> tuple[Any, ...]:
    numbers = tensor.range, tensor.earlier_range, tensor.peak, tensor.snr_db
    histogram = tensor.histogram and vars(tensor.histogram)
    return printable(tensor.name), tensor.kind, *numbers, histogram


def _layer(layer: LayerProfile) -> tuple[Any, ...]:
    return printable(layer.name), layer.precision, layer.sensitivity, layer.multiply_adds
