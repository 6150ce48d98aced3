"""What a name in a cache says about its tensor, with no model at hand."""

import re

from trueport.int8.targets.tensorrt import SCALE_KEEPING
from trueport.onnx_graph.operators import ACTIVATIONS, BOUNDED, LAYERS, SHAPE_OPS

SUFFIX = "_output"  # of a constant that became a layer, or of a node's first stage
FILTER = " expanded_const_filter"  # follows a Conv's name; the scale is a placeholder
BROADCAST = re.compile(r"ONNXTRT_Broadcast(_\d+)?_output")
PARSER_MADE = re.compile(r"ONNXTRT_.*|tmp_(refittable_)?weight(_\d+)?_output.*")
UNNAMED = re.compile(r"\(Unnamed (?:Layer\* \d+\) \[([^]]*)\].*|ITensor\* \d+\))")
# Stems that only a constant has: a parameter, a folded weight, or the output of another node.
CONSTANT = re.compile(r".*(\.weight|\.bias|_output_\d+|::\w+_\d+)_output")
NUMBERED = re.compile(r"[\w:.]*\d(_output)?")  # by a counter of the whole export
INPUT = re.compile(r"(?i)(gpu_0/)?(images?|img|x|pixel_values|data|input(_?tensor)?)([_.:\d]*\d)?")

_EXPORTED = re.compile(r".*/([A-Z][A-Za-z0-9]*)(_\d+)?_output(_\d+)?")  # torch's TorchScript path
_COUNTING = {"index", "indices", "ids", "label", "labels", "classes", "num", "count", "length"}
_WORDS = {
    name.lower(): name for name in (*ACTIVATIONS, *BOUNDED, *LAYERS, *SHAPE_OPS, *SCALE_KEEPING)
} | {
    **dict.fromkeys(["view", "shuffle", "permute"], "Reshape"),
    **dict.fromkeys(["linear", "fc", "dense", "fully", "addmm"], "Gemm"),
    **dict.fromkeys(["convolution", "convolutional"], "Conv"),
    **{"prob": "Softmax", "matrix": "MatMul", "bmm": "MatMul", "constant": "Constant"},
}


def operator_in(name: str) -> str:
    """The operator that made the tensor, or nothing if the name does not tell."""
    if exported := _EXPORTED.fullmatch(name):
        return exported[1]
    unnamed = UNNAMED.fullmatch(name)
    words = re.findall("[a-z]+", ((unnamed[1] or "") if unnamed else name.split("/")[-1]).lower())
    if "log" in words or ("prob" in words and len(words) > 1):
        return ""
    return next((_WORDS[word] for word in reversed(words) if word in _WORDS), "")


def counts(name: str) -> bool:
    """Whether the name is that of indices or counts, which are never quantized."""
    words = re.findall("[a-z]+", name.split("/")[-1].lower())
    return not _COUNTING.isdisjoint(words)


def families(name: str) -> list[tuple[str, str]]:
    """What stands before and after each number that may count layers.

    A number at the end only counts nodes, so it ties no tensors together.
    """
    if UNNAMED.fullmatch(name):
        return []
    stem = re.sub(r"_output(_\d+)?$", "", name)
    numbers = (
        each for each in re.finditer(r"\d+", stem) if re.search("[A-Za-z]", stem[each.end() :])
    )
    return [(name[: each.start()], name[each.end() :]) for each in numbers]


def scopes(name: str) -> list[str]:
    """The modules that hold the tensor, innermost first."""
    return [name[: each.end()] for each in re.finditer("/", name) if each.start()][::-1]
