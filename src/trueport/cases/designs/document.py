"""A design's YAML as plain data, within limits. Nothing in it is ever run."""

import re
from pathlib import Path
from typing import Any

import yaml

from trueport.errors import InputError, describe

MAX_BYTES = 1 << 20
MAX_NODES = 200_000  # with every alias counted as the copy that it stands for
MAX_DEPTH = 32

_PASTED = {
    rb"^ *\t": "a tab, where YAML indents with spaces",
    rb"(^ *|[:-])\xc2\xa0": "a non-breaking space in place of a plain one",
    rb"^```": "a Markdown fence",
}


class _Loader(yaml.SafeLoader):
    """A case file has no dates, so what looks like one stays text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def read_document(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            written = file.read(MAX_BYTES + 1)
        if len(written) > MAX_BYTES:
            raise InputError(f"{path}: a design may take {MAX_BYTES >> 20} MiB")
        loader = _Loader(written)
        root = loader.get_single_node()
        if root is None:
            raise InputError(f"{path}: the file is empty")
        _measure(root, 0, {})
        return loader.construct_document(root)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{path}: {line}{problem[:200]}{_hint(written)}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not Unicode text; save it as UTF-8 YAML") from None
    except RecursionError:
        raise InputError(f"{path}: nested more than {MAX_DEPTH} deep") from None
    except (ValueError, LookupError) as error:  # a tag that its value does not fit
        raise InputError(f"{path}: {describe(error)}") from None


def _hint(written: bytes) -> str:
    """What pasting leaves behind, and YAML's own message does not name."""
    for number, line in enumerate(written.splitlines(), 1):
        for pattern, words in _PASTED.items():
            if re.search(pattern, line):
                return f"; line {number} has {words}"
    return ""


def _measure(node: yaml.Node, depth: int, sizes: dict[int, int]) -> int:
    """How many values a node holds once its aliases are written out."""
    if id(node) in sizes:
        return sizes[id(node)]
    if depth > MAX_DEPTH:
        raise _refusal(node, f"nested more than {MAX_DEPTH} deep, or an alias holds itself")
    children = [] if isinstance(node, yaml.ScalarNode) else node.value
    if isinstance(node, yaml.MappingNode):
        _refuse_repeats(node)
        children = [each for pair in node.value for each in pair]
    size = 1 + sum(_measure(child, depth + 1, sizes) for child in children)
    if isinstance(node, yaml.ScalarNode):
        size += len(node.value) // 64  # an alias of a long text is as costly as one of a list
    if size > MAX_NODES:
        raise _refusal(node, f"holds over {MAX_NODES:,} values, counting aliases")
    sizes[id(node)] = size
    return size


def _refuse_repeats(mapping: yaml.MappingNode) -> None:
    """A forgotten `-` merges two inputs into one, and YAML would keep the last in silence."""
    seen: dict[str, yaml.Node] = {}
    for key, value in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            earlier = seen.setdefault(key.value, value)
            if earlier is not value and earlier.value != value.value:
                raise _refusal(key, f"{key.value[:40]} is given twice")


def _refusal(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
