"""The findings of `calibrate` and `convert`."""

from trueport.int8.targets.tensorrt import CACHE_LABEL
from trueport.onnx_graph.diagnostics import GraphCodes
from trueport.report.codes import Code

CALIBRATE = {
    "input-range": Code(
        "note",
        "The values that an input was fed.",
        fix="If production feeds another range, change the preprocessing.",
    ),
    "non-finite": Code(
        "error",
        "NaN or infinity, with its first tensor and sample. A warning for a mask that reaches no "
        "output.",
        why="No range can be trusted after that, so none is written or judged.",
        fix="Check that sample and its preprocessing. If the model is meant to compute such "
        "values, pass --exclude for the tensors that hold them.",
    ),
    "non-finite/contained": Code(
        "warning",
        why="Masks do this on purpose. INT8 cannot hold such values, so these tensors got no range "
        "and their layers stay in float.",
        fix="If it is no mask, look for an overflow, a division by zero or the logarithm of zero.",
    ),
    "all-zero": Code(
        "warning",
        "A tensor was 0 for every sample, so its scale is 0.",
        why="The scale is 0, as in TensorRT's own caches, so any other value would be lost.",
        fix="Add samples that reach this part of the model, or pass --exclude to keep it in float.",
    ),
    "extreme-range": Code(
        "warning",
        "A mask's values set the range.",
        why="That is mostly an attention mask. In INT8 every ordinary value beside it would be 0.",
        fix="Pass --exclude to keep these layers in float.",
    ),
    "constant-input": Code(
        "warning",
        "Every value fed was the same.",
        why="Ranges measured on blank data do not fit real data.",
        fix="Check the data, unless this input is the same in production too.",
    ),
    "clipped-softmax": Code(
        "warning",
        "A softmax's range is under half its peak.",
        why="The largest probabilities carry the result, and in INT8 they would be cut off.",
        fix="Pass --exclude to keep these layers in float, or use --method minmax.",
    ),
    "inner-tensors": Code(
        "warning",
        "Tensors inside an If, a Loop or a function have no range. A note if no layer is among "
        "them.",
        why="These layers have no range, so TensorRT runs them in float.",
        fix="To have them in INT8, export the branch or the body as a model of its own.",
    ),
    "inner-tensors/light": Code("note"),
    "cut-short": Code(
        "warning",
        "A scale has fewer than eight digits.",
        why="A scale that has lost hexadecimal digits reads as a tiny one.",
        fix="Check that the file was copied whole.",
    ),
    "unusable-scale": Code(
        "warning",
        "A zero or infinite scale went into another format.",
        why="TensorRT writes such scales, but nothing can be quantized with them.",
        fix="Remove these entries if the tool that reads the file refuses them.",
    ),
    "unsigned-table": Code(
        "warning",
        "ONNX Runtime's text table loses negative ends.",
        why="ONNX Runtime writes the largest value, not the largest magnitude: -9 to 2 becomes 2.",
        fix="If ONNX Runtime wrote this table, convert the calibration.json beside it.",
    ),
    "unshared-scale": Code(
        "warning",
        "A Q/DQ model had several scales for a tensor, and the largest was taken.",
        why="A cache has one scale for each tensor.",
    ),
    "made-symmetric": Code("note", "The larger magnitude of two ends was taken."),
    "dropped-entries": Code("note", "Entries that are not one activation's range were left out."),
    "excluded": Code("note", "Left out as asked."),
    "written": Code("note", "What was written."),
    "written/version": Code(
        "note",
        why="TensorRT may ignore a cache from another version, and calibrate again.",
        fix="Pass --tensorrt-version with the version on the device.",
    ),
    "written/label": Code(
        "note",
        why=f"trtexec takes only a header that ends in {CACHE_LABEL}.",
        fix="If that is the reader, pass --tensorrt-version to have the header replaced.",
    ),
}

CODES = GraphCodes(CALIBRATE)
