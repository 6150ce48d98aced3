"""`int8 lint`: a Q/DQ model against TensorRT's rules."""

from pathlib import Path

from trueport.errors import InputError
from trueport.int8.codes.lint import CODES
from trueport.onnx_graph import require_onnx
from trueport.onnx_graph.arguments import PathLike
from trueport.onnx_graph.diagnostics import Diagnostic, build_report, statuses_of
from trueport.report import Report
from trueport.report.text import counted, detailed


def lint(model: PathLike) -> Report:
    """Hold a Q/DQ model from any tool against what TensorRT accepts and fuses.

    An error is something that its parser refuses. A warning costs speed or accuracy. Raises
    InputError if the file cannot be used, or nothing in it is quantized.
    """
    require_onnx("int8 lint")
    from trueport.int8.qdq.reading import QuantizedModel
    from trueport.int8.qdq.rules import RULES
    from trueport.int8.qdq.rules.parser import is_refused

    quantized = QuantizedModel(Path(model))
    if not quantized.quantizers and not any(map(is_refused, quantized.nodes)):
        raise InputError(f"{model}: has no Q/DQ nodes: give a quantized model")
    kinds: dict[str, dict[str, str]] = {}
    for rule in RULES:
        for violation in rule(quantized):
            kinds.setdefault(violation.kind, {}).setdefault(violation.subject, violation.detail)
    diagnostics: list[Diagnostic] = []
    for kind, details in kinds.items():
        message = f"in {counted(len(details), 'place')}: {detailed(details)}"
        diagnostics += CODES.about(kind, list(details), message)
    subjects = [each.name for each in quantized.quantizers.values()]
    subjects += [subject for details in kinds.values() for subject in details]
    return build_report(Path(model), statuses_of(subjects, diagnostics), diagnostics)
