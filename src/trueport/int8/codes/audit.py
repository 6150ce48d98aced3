"""The findings of `audit` and `diff`. A scale permits INT8 and does not order it: hence "risk"."""

from trueport.onnx_graph.diagnostics import GraphCodes
from trueport.report.codes import Code

_AGAIN = "Calibrate this model again."
_REMOVE = "Remove the entry, which keeps its layers in float."
_MASK = "A risk only if it runs in INT8: masks and unused branches have such scales."
_SOURCE = "Check the data and the model with `int8 calibrate`, which traces NaN and infinity."

AUDIT = {
    "stale-cache": Code(
        "error",
        "The cache is of another model, export or set of weights. A warning on weaker evidence.",
        why="TensorRT goes by name alone, and would use the wrong ranges.",
        fix=_AGAIN,
    ),
    "stale-cache/suspected": Code(
        "warning", why="A risk: the cache may be of another export.", fix=_AGAIN
    ),
    "wrong-preprocessing": Code(
        "warning",
        "The input's range contradicts `--preprocess` or the data.",
        why="If the calibrator saw other values than production feeds, every range after it is "
        "off.",
        fix="Calibrate again, with the preprocessing that production uses.",
    ),
    "noise-calibration": Code(
        "warning",
        "The input has the range that uniform noise gives.",
        why="A risk: a calibrator that is fed noise, as trtexec's is, gives ranges that fit no "
        "data.",
        fix="Calibrate again, on real samples.",
    ),
    "input-range": Code(
        "note",
        "The preprocessing that the input's range suggests.",
        fix="Pass --preprocess with production's, to check it.",
    ),
    "input-range/unknown": Code("note", fix="If the cache has the input, pass --model to find it."),
    "zero-scale": Code(
        "error",
        "Nothing can be quantized with it. A warning where it may be a mask: remove the entry.",
        why="It was 0 for every sample. In INT8 it stays 0, whatever comes in.",
        fix="Check that the calibrator copies its batches to the GPU, and calibrate again.",
    ),
    "zero-scale/aside": Code("warning", why=_MASK, fix=_REMOVE),
    "infinite-scale": Code(
        "error",
        "The same, for a scale of infinity.",
        why="It overflowed. In INT8 every finite value becomes 0.",
        fix=_SOURCE,
    ),
    "infinite-scale/aside": Code("warning", why=_MASK, fix=_REMOVE),
    "absurd-scale": Code(
        "error",
        "The same, for a scale that is far too large or too small.",
        why="No trained layer has such values, so INT8 keeps nothing.",
        fix=_SOURCE,
    ),
    "absurd-scale/aside": Code("warning", why=_MASK, fix=_REMOVE),
    "clipped-softmax": Code(
        "warning",
        "The range cuts off the largest probabilities.",
        why="A risk: the largest probabilities carry the result, and INT8 cuts them off.",
        fix="Remove these entries, which keeps their layers in float, or calibrate with minmax.",
    ),
    "vanishing-input": Code(
        "warning",
        "One side of an Add or Concat is lost in the other's step.",
        why="A risk: in INT8 both sides share one scale, as a detector's boxes and scores often "
        "do.",
        fix="Remove this entry, or give the two sides outputs of their own.",
    ),
    "rounds-to-zero": Code(
        "warning",
        "Values of a divisor or a factor become 0.",
        why="A risk: with one scale for the whole constant, what these values multiply is lost.",
        fix="Remove the entry, or use `int8 quantize`, which scales each channel of a weight.",
    ),
    "rounds-to-zero/divisor": Code(
        "warning",
        why="A risk: in INT8 that is a division by zero.",
        fix="Remove the entry and that of the quotient, which keeps the division in float.",
    ),
    "coarse-output": Code(
        "warning",
        "One step of an output is large for what it holds.",
        why="A risk if this output, or a layer just before it, is INT8.",
        fix="Keep the last layers in float: remove their entries.",
    ),
    "outlier-range": Code(
        "warning",
        "A range is far from its siblings' or neighbours'. Measure a small one with `--data`.",
        why="A risk: if a few values set this range, the rest round to a few steps.",
        fix=_REMOVE,
    ),
    "outlier-range/small": Code(
        "warning",
        why="A risk: if the tensor is like the others, most of it is clipped.",
        fix="Measure it with --model and --data, or remove the entry.",
    ),
    "fp16-overflow": Code(
        "warning",
        "A range is near or past the upper end of FP16.",
        why="A risk: FP16 ends at 65,504, and a layer that is not INT8 is likely to be FP16.",
        fix="Keep these layers in FP32.",
    ),
    "fp16-underflow": Code(
        "warning",
        "A range is near or past its lower end.",
        why="A risk: below 0.00006, FP16 loses digits or gives 0.",
        fix="Keep these layers in FP32.",
    ),
    "clipped-tensor": Code(
        "warning",
        "On the data, clipping leaves a poor signal-to-noise ratio.",
        why="A risk: the range cuts off values that carry much of the signal.",
        fix="Calibrate on data like this, with --method mse.",
    ),
    "coarse-tensor": Code(
        "warning",
        "On the data, rounding leaves a poor signal-to-noise ratio.",
        why="A risk: the range is far wider than this data, so its values span few steps.",
        fix="Calibrate on data like this, with --method mse.",
    ),
    "coarse-tensor/any-range": Code(
        "warning", why="A risk: no one range serves these values.", fix=_REMOVE
    ),
    "missing-scale": Code(
        "warning",
        "A layer's input has no entry, so it runs in float.",
        why="These layers run in float, which costs speed.",
        fix="Unless that is meant, calibrate this model again.",
    ),
    "mask-constant": Code(
        "note",
        "A constant is huge or infinite, as a mask's is.",
        why="A mask holds such a constant. In FP16 it becomes infinity.",
    ),
    "resolved-names": Code("note", "How many names the model has."),
    "signal-to-noise": Code("note", "The figure of each tensor, in `measures`."),
    "clipped-share": Code("note", "The figure of each tensor, in `measures`."),
    "moved-input": Code(
        "warning",
        "The two runs were fed other values.",
        why="The two runs were fed other values, which moves every range after it.",
        fix="Compare their preprocessing.",
    ),
    "moved-constant": Code(
        "warning",
        "The weights, their numbering or the method differ.",
        why="No data changes a constant: the weights, their numbering or the method differ.",
        fix="Run `int8 audit --model` on each cache, to see which is stale.",
    ),
    "moved-range": Code(
        "warning",
        "A range moved by more than the 10% that reordering the data can cause.",
        why="Another order of the same data moves a range by up to 10%, so the data, the method "
        "or the model differ. A smaller range clips more, and a larger one rounds more coarsely.",
        fix="Run `int8 audit --model --data` on each cache with production's data, and keep the "
        "one that fits.",
    ),
    "paired": Code("note", "How many names pair."),
    "unpaired": Code("note", "The names that are in one file only."),
}

CODES = GraphCodes(AUDIT)
