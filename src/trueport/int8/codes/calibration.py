"""The findings of `calibrate` and `convert`."""

from trueport.int8.codes.base import Kinds
from trueport.int8.formats.tensorrt import LABEL

KINDS: Kinds = {
    "non-finite": (
        "error",
        "No range can be trusted after that, so none is written or judged.",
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
        "Pass --exclude to keep these layers in float, or use --method minmax.",
    ),
    "inner-tensors": (
        "warning",
        "These layers have no range, so TensorRT runs them in float.",
        "To have them in INT8, export the branch or the body as a model of its own.",
    ),
    "inner-tensors/light": ("note", None, None),
    "unreadable-image": ("warning", "The result rests on the other images alone.", None),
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
