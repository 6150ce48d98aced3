"""The findings of `audit` and `diff`. A scale permits INT8 and does not order it: hence "risk"."""

from trueport.int8.codes.base import Kinds

_AGAIN = "Calibrate this model again."
_REMOVE = "Remove the entry, which keeps its layers in float."
_MASK = "A risk only if it runs in INT8: masks and unused branches have such scales."
_SOURCE = "Check the data and the model with `int8 calibrate`, which traces NaN and infinity."

KINDS: Kinds = {
    "stale-cache": (
        "error",
        "TensorRT goes by name alone, and would use the wrong ranges.",
        _AGAIN,
    ),
    "stale-cache/suspected": ("warning", "A risk: the cache may be of another export.", _AGAIN),
    "wrong-preprocessing": (
        "warning",
        "If the calibrator saw other values than production feeds, every range after it is off.",
        "Calibrate again, with the preprocessing that production uses.",
    ),
    "noise-calibration": (
        "warning",
        "A risk: a calibrator that is fed noise, as trtexec's is, gives ranges that fit no data.",
        "Calibrate again, on real samples.",
    ),
    "input-range/cached": ("note", None, "Pass --preprocess with production's, to check it."),
    "input-range/unknown": ("note", None, "If the cache has the input, pass --model to find it."),
    "zero-scale": (
        "error",
        "It was 0 for every sample. In INT8 it stays 0, whatever comes in.",
        "Check that the calibrator copies its batches to the GPU, and calibrate again.",
    ),
    "zero-scale/aside": ("warning", _MASK, _REMOVE),
    "infinite-scale": ("error", "It overflowed. In INT8 every finite value becomes 0.", _SOURCE),
    "infinite-scale/aside": ("warning", _MASK, _REMOVE),
    "absurd-scale": ("error", "No trained layer has such values, so INT8 keeps nothing.", _SOURCE),
    "absurd-scale/aside": ("warning", _MASK, _REMOVE),
    "mask-constant": ("note", "A mask holds such a constant. In FP16 it becomes infinity.", None),
    "clipped-softmax/cached": (
        "warning",
        "A risk: the largest probabilities carry the result, and INT8 cuts them off.",
        "Remove these entries, which keeps their layers in float, or calibrate with minmax.",
    ),
    "outlier-range": (
        "warning",
        "A risk: if a few values set this range, the rest round to a few steps.",
        _REMOVE,
    ),
    "outlier-range/small": (
        "warning",
        "A risk: if the tensor is like the others, most of it is clipped.",
        "Measure it with --model and --data, or remove the entry.",
    ),
    "coarse-output": (
        "warning",
        "A risk if this output, or a layer just before it, is INT8.",
        "Keep the last layers in float: remove their entries.",
    ),
    "fp16-overflow": (
        "warning",
        "A risk: FP16 ends at 65,504, and a layer that is not INT8 is likely to be FP16.",
        "Keep these layers in FP32.",
    ),
    "fp16-underflow": (
        "warning",
        "A risk: below 0.00006, FP16 loses digits or gives 0.",
        "Keep these layers in FP32.",
    ),
    "vanishing-input": (
        "warning",
        "A risk: in INT8 both sides share one scale, as a detector's boxes and scores often do.",
        "Remove this entry, or give the two sides outputs of their own.",
    ),
    "rounds-to-zero/divisor": (
        "warning",
        "A risk: in INT8 that is a division by zero.",
        "Remove the entry and that of the quotient, which keeps the division in float.",
    ),
    "rounds-to-zero": (
        "warning",
        "A risk: with one scale for the whole constant, what these values multiply is lost.",
        "Remove the entry, or use `int8 quantize`, which scales each channel of a weight.",
    ),
    "missing-scale": (
        "warning",
        "These layers run in float, which costs speed.",
        "Unless that is meant, calibrate this model again.",
    ),
    "clipped-tensor": (
        "warning",
        "A risk: the range cuts off values that carry much of the signal.",
        "Calibrate on data like this, with --method mse.",
    ),
    "coarse-tensor": (
        "warning",
        "A risk: the range is far wider than this data, so its values span few steps.",
        "Calibrate on data like this, with --method mse.",
    ),
    "coarse-tensor/any-range": ("warning", "A risk: no one range serves these values.", _REMOVE),
    "signal-to-noise": ("note", None, None),
    "clipped-share": ("note", None, None),
    "resolved-names": ("note", None, None),
    "moved-input": (
        "warning",
        "The two runs were fed other values, which moves every range after it.",
        "Compare their preprocessing.",
    ),
    "moved-constant": (
        "warning",
        "No data changes a constant: the weights, their numbering or the method differ.",
        "Run `int8 audit --model` on each cache, to see which is stale.",
    ),
    "moved-range": ("warning", None, None),
    "unpaired": ("note", None, None),
    "paired": ("note", None, None),
}
