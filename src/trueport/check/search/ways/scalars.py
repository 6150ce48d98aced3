"""Other values for the arguments that are no tensors, whether or not the example passes them."""

import re
from collections.abc import Iterator
from typing import Any

import torch

from trueport.check.reference.oracle import Oracle
from trueport.check.search.legal.example import Example, agree, is_axis, is_finite
from trueport.check.search.legal.facts import Facts
from trueport.check.search.space import Change, Value
from trueport.check.search.ways.draft import Draft

# What a parameter's name says of its domain.
_SIGNED = re.compile(r"alpha$|^beta$|shift|diagonal|value|min|max|bias|zero_point|zp|fill|other")
_MAY_BE_ZERO = re.compile(
    r"alpha|beta|decay|momentum|smooth|weight|slope|offset|start|pad|drop|thresh|correction"
    rf"|damp|margin|lambd|gamma|^p$|{_SIGNED.pattern}"
)
_FRACTION = re.compile(r"^p$|_p$|prob|drop|smooth|momentum|beta\d|betas|rho|damp|ratio|^q$")
_REAL = re.compile(r"scale|eps|cap|temp|clip|clamp|limit|rate|factor|divisor|^lr$")
_TENSOR = re.compile(r"weight|bias|mask|resid|state|table|index|indices|out|lens|gamma|cache")
_IGNORED = re.compile(r"ignore|pad\w*_(idx|id|index)|seed|device|stream|debug|verbose")
_PROMISE = re.compile(
    r"sorted|unique|assume|^is_|^has_|contig|align|safe|fast|approx|valid|inplace"
)
_WORDS = (
    ("mean", "sum", "none"),
    ("sum", "mean", "max", "min", "amax", "amin", "prod"),
    ("none", "tanh"),
    ("floor", "trunc"),
    ("constant", "reflect", "replicate", "circular"),
    ("zeros", "border", "reflection"),
    ("nearest", "nearest-exact", "linear", "bilinear", "bicubic", "area"),
    ("valid", "same"),
    ("left", "right"),
    ("relu", "gelu", "silu"),
)
_DTYPES = {str(each): each for each in (torch.float32, torch.bfloat16, torch.float16)}


def options(example: Example, facts: Facts) -> Iterator[Change]:
    follows = {owner for owner, _ in facts.extents} | facts.longest_of.keys() | facts.pinned
    for name, usual in example.values.items():
        if name in follows or _IGNORED.search(name) or example.slots_of(name):
            continue
        answers = {
            value: example.ask(example.with_values(example.given, {name: _given(value, usual)}))
            for value in _candidates(example, name, usual)
            if value != _plain(usual)
        }
        taken = {
            value: answer
            for value, answer in answers.items()
            if answer and is_finite(answer) and _size(answer) <= 16 * _size(example.baseline) + 4096
        }
        is_ignored = all(agree(answer, example.baseline) for answer in taken.values())
        is_ignored &= not example.is_own_reference
        if is_ignored and not isinstance(usual, bool | float):
            continue  # it tells the kernel something of the data, which must stay true
        for value in taken:
            doubt = _doubt(name, value)
            if is_ignored and _PROMISE.search(name):
                doubt = "it may be a promise about the data"
            yield Change("value", name, value, f"`{name}` is {{}}", doubt, _shown(usual))


def apply(draft: Draft, change: Change) -> None:
    draft.give(change.target, _given(change.value, draft.example.values[change.target]))


def _size(answer: Oracle) -> int:
    """A padding or a factor can make any number of elements."""
    return sum(each.numel() for each in answer.outputs.values())


def _shown(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else repr(value)


def _plain(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return str(value)
    return tuple(value) if isinstance(value, list) else value


def _given(value: Value, usual: Any) -> Any:
    if isinstance(value, str):
        return _DTYPES.get(value, value)
    return list(value) if isinstance(value, tuple) and isinstance(usual, list) else value


def _candidates(example: Example, name: str, usual: Any) -> Iterator[Value]:
    parameter = example.parameters.get(name)
    annotation = parameter.annotation if parameter else ""
    default = parameter.default if parameter else usual
    rank = max((each.dim() for each in example.tensors), default=0)
    if isinstance(usual, bool):
        yield not usual
    elif is_axis(name) and (usual is None or type(usual) is int):
        yield from (*range(rank), *range(-1, -rank - 1, -1))
    elif isinstance(usual, float) or (type(usual) is int and _REAL.search(name)):
        yield from _floats(name, usual)
    elif type(usual) is int:
        yield from _integers(name, usual)
    elif isinstance(usual, str):
        yield from _words(example, name, usual, annotation)
    elif isinstance(usual, torch.dtype):
        yield from _DTYPES if usual in _DTYPES.values() else ()
    elif isinstance(usual, list | tuple) and usual and all(type(each) is int for each in usual):
        for step in (1, -1):
            others = [(usual[0] + step, *usual[1:]), (*usual[:-1], usual[-1] + step)]
            others.append(tuple(each + step for each in usual))
            least = -rank if is_axis(name) else min(*usual, 0 if "pad" in name else 1)
            yield from (each for each in others if min(each) >= least)
    elif usual is None and "Tensor" not in annotation:
        yield from _for_none(example, name, annotation)
    if default is None or (type(default) is type(usual) and isinstance(default, int | float | str)):
        yield default


def _floats(name: str, usual: float) -> Iterator[float]:
    if "eps" in name:
        yield from (1e-3, 0.1, 1e-12)
    elif _FRACTION.search(name) and 0 <= usual < 1:
        yield from (0.5, 0.1, 0.9, 0.0)
    else:
        yield from (float(f"{usual * each:.4g}") for each in (2, 0.3, 10, 0.02) if usual)
        yield from (1.0, 0.0) if usual else (0.1, 0.5, 1.0, 30.0)
        yield from [-(usual or 0.5)] * bool(_SIGNED.search(name))


def _integers(name: str, usual: int) -> Iterator[int]:
    near = usual + 1, usual - 1, 2 * usual, usual // 2, 1, 2, 3, 8, 37, 1000, 0
    yield from (each for each in near if each >= 0)
    yield from (-1, -3) if usual < 0 or _SIGNED.search(name) else ()


def _for_none(example: Example, name: str, annotation: str) -> Iterator[Value]:
    if "bool" in annotation:
        yield from (True, False)
    elif "dtype" in name or "ScalarType" in annotation:
        yield from _DTYPES
    elif "str" in annotation or re.search("mode|activation|reduc", name):
        yield from _words(example, name, "", annotation)
    elif "float" in annotation or (_REAL.search(name) and "int" not in annotation):
        yield from (1e-3, 0.1) if "eps" in name else (0.1, 0.5, 1.0, 2.0, 30.0)
    elif "int" in annotation or not _TENSOR.search(name):
        yield from (2, 1, 3, 8, 37, 0)


def _words(example: Example, name: str, usual: str, annotation: str) -> Iterator[str]:
    """A reference that ends in `else` takes any word, so a word must be known or do something."""
    families = [each for each in _WORDS if usual in each]
    yield from re.findall(r"'(\w+)'", annotation) if "Literal" in annotation else ()
    nonsense = example.ask(example.with_values(example.given, {name: "no such word"}))
    codes = (getattr(each, "__code__", None) for each in example.problem.callees)
    constants = [word for code in codes if code for word in code.co_consts if isinstance(word, str)]
    for word in (*filter(str.isidentifier, constants), *sum(families or _WORDS, ())):
        answer = example.ask(example.with_values(example.given, {name: word}))
        is_known = word in constants and any(word in each for each in families)
        if answer and (is_known or not (nonsense and agree(answer, nonsense))):
            yield word


def _doubt(name: str, value: Value) -> str:
    is_zero = value == 0 and not isinstance(value, bool) and not is_axis(name)
    return "0 may not be meant for it" if is_zero and not _MAY_BE_ZERO.search(name) else ""
