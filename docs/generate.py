"""Writes the reference of commands, functions and finding codes from the source.

Nothing needs to be listed here. A command is found in the Typer app, a function in the `__all__` of
its package, and a code in any module's table of `Code`s. `make docs` runs this file.
"""

import ast
import importlib
import inspect
import re
import textwrap
from collections import Counter
from pathlib import Path

from typer.main import get_command

import trueport
from trueport.cli import app
from trueport.cli.options import DEFAULT_MEMORY
from trueport.report.codes import Code

SOURCE = Path(trueport.__file__).parent
REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- Written by docs/generate.py. Change the source, and run `make docs`. -->"


def escaped(text):
    """Plain text as Markdown. Its `code spans` stay as they are."""
    parts = re.split(r"(`[^`]*`)", text)
    parts[::2] = (re.sub(r"[*|]|(?<!\w)_|_(?!\w)", r"\\\g<0>", each) for each in parts[::2])
    parts[::2] = (each.replace("<", "&lt;") for each in parts[::2])
    parts[::2] = (re.sub(r"(?<![\w-])--\w[\w-]*", r"`\g<0>`", each) for each in parts[::2])
    return "".join(parts)


def page(title, *blocks):
    return "\n\n".join(filter(None, [f"# {title}", NOTICE, *blocks])) + "\n"


# Commands

COMMANDS = """\
`trueport COMMAND --help` prints the same. A SPEC names code, as `file.py:name`,
`package.module:name` or `namespace::operator.overload`. A LIST has commas between its items.
Options can have [defaults in `pyproject.toml`](../how-to/ci.md#keep-options-in-pyprojecttoml).
"""
SHARED_BY = 10  # an option that so many commands have is described once


def leaves(command, name=""):
    if not hasattr(command, "commands"):
        yield name.strip(), command
    for word, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, f"{name} {word}")


def is_option(parameter):
    return parameter.opts[0].startswith("-")


def spelling(parameter):
    flags = parameter.opts if is_option(parameter) else []
    return " ".join(filter(None, [", ".join(flags), parameter.metavar]))


def row(parameter):
    default = parameter.default
    if default is DEFAULT_MEMORY:
        shown = "half of the machine's, and at least 4 GiB"
    else:
        shown = "" if default is None or default is False else f"`{default}`"
    cells = f"`{spelling(parameter)}`", escaped(parameter.help or ""), shown
    return f"| {' | '.join(cells)} |".replace("|  |", "| |")


def options_table(rows):
    return "\n".join(["| Option | Meaning | Default |", "| --- | --- | --- |", *rows])


def usage(name, command):
    needed = [each for each in command.params if is_option(each) and each.required]
    options = (f"{each.opts[0]} {each.metavar}" for each in needed)
    arguments = (spelling(each) for each in command.params if not is_option(each))
    return " ".join(["trueport", name, *options, "[OPTIONS]", *arguments])


def commands_page(root):
    commands = dict(leaves(root))
    counts = Counter(row(each) for command in commands.values() for each in command.params)
    shared = [line for line, count in counts.items() if count >= SHARED_BY]
    blocks = [COMMANDS.strip(), "These go before the command:"]
    blocks += [options_table(map(row, root.params))]
    for name, command in commands.items():
        own = [row(each) for each in command.params if row(each) not in shared]
        others = [f"`{each.opts[0]}`" for each in command.params if row(each) in shared]
        blocks += [f"## `{name}`", escaped(command.help), f"```text\n{usage(name, command)}\n```"]
        blocks += [options_table(own)]
        if others:
            blocks += [f"It also takes the [shared options](#shared-options) {', '.join(others)}."]
    return page("Commands", *blocks, "## Shared options", options_table(shared))


# The Python interface

API = """\
These are the public names; everything else may change. Each [command](commands.md) is a thin
call of one function, whose keywords are its options and which returns a [`Report`](reports.md).
Input that cannot be used raises [`InputError`](#errorsinputerror). `max_memory` is in bytes, and
`...` for it means half of the machine's, but at least 4 GiB.
"""


def syntax(thing):
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def signature(function):
    """As the source has it, but with the value of each default that is a name."""
    node, parameters = syntax(function), inspect.signature(function).parameters
    for at, default in enumerate(node.args.kw_defaults):
        if isinstance(default, ast.Name | ast.Attribute):
            value = parameters[node.args.kwonlyargs[at].arg].default
            if ast.unparse(default) == "Settings.max_memory":  # depends on the machine
                node.args.kw_defaults[at] = ast.Constant(...)
            elif isinstance(value, str | int | float):
                node.args.kw_defaults[at] = ast.Constant(value)
    text = f"{node.name}({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}"
    lines = [""]
    for part in re.split(r"(?<=,) (?=[\w*]+[:,])", text.replace("=", " = ")):
        if len(lines[-1]) + len(part) > 88:
            lines.append("   ")
        lines[-1] += f" {part}"
    return "\n".join(lines).strip()


def members(cls):
    """A line for each public field, property and method, with those of our own base classes."""
    for base in reversed(cls.__mro__):
        if not base.__module__.startswith("trueport."):
            continue
        lines = inspect.getsourcelines(base)[0]
        for node in syntax(base).body:
            if isinstance(node, ast.AnnAssign):
                name, above = node.target.id, lines[node.lineno - 2].strip()
                shown = f"{name}: {ast.unparse(node.annotation)}"
                remark = lines[node.end_lineno - 1].partition("  # ")[2]
                text = above[3:] if above.startswith("#: ") else remark
            elif isinstance(node, ast.FunctionDef):
                name, text = node.name, ast.get_docstring(node) or ""
                call = re.sub(r"^(self|cls),? ?", "", ast.unparse(node.args))
                is_property = "property" in map(ast.unparse, node.decorator_list)
                shown = name if is_property else f"{name}({call})"
                if node.returns:
                    shown += (": " if is_property else " -> ") + ast.unparse(node.returns)
            else:
                continue
            if name == "__init__" or not name.startswith("_"):
                text = escaped(" ".join(text.split()))
                yield f"- `{shown}`" + (f": {text}" if text else "")


def public_modules():
    files = sorted(SOURCE.glob("*/__init__.py"))
    packages = [each.parent.name for each in files if "\n__all__ = " in each.read_text()]
    return {name: importlib.import_module(f"trueport.{name}") for name in [*packages, "errors"]}


def api_page():
    blocks = [API.strip()]
    for package, module in public_modules().items():
        blocks += [f"## `trueport.{package}`", escaped(inspect.getdoc(module))]
        for name in module.__all__:
            thing = getattr(module, name)
            text = escaped(ast.get_docstring(syntax(thing)) or "")
            blocks += [f"### `{package}.{name}`"]
            if inspect.isclass(thing):
                blocks += [text, "\n".join(members(thing))]
            else:
                blocks += [f"```python\n{signature(thing)}\n```", text]
    return page("Python API", *blocks)


# Finding codes

FINDINGS = {
    "kernel": (
        "Findings about kernels",
        "A finding's example is the smallest case that shows a pattern. An error fails the case; a "
        "warning or a note does not.",
    ),
    "layer": (
        "Findings about the layer and schemas",
        "Each finding has the operator as its subject and, unless it was read from a loaded "
        "library, a file and a line. [The layer](layer.md) explains the terms.",
    ),
    "onnx": (
        "Findings about ONNX models",
        "A finding's subject is the first or worst of the tensors that show it, and the report's "
        "`results` tie each tensor or layer to its findings.",
    ),
}
PAGE_OF = {"check": "kernel", "cases": "kernel", "report": "kernel", "layer": "layer"}  # or onnx

# The heading and the remark of a table, in the page's order. Any other comes last, under its name.
TABLES = {
    "check.PROBES": ("From the probes", "[Probes](probes.md) says which looks for which."),
    "check.OTHERS": ("From the run", ""),
    "cases.DESIGNS": ("`cases`", ""),
    "report.CODES": ("Baselines", "Any command that takes a baseline can give this."),
    "layer.AUDIT": ("`layer audit`", ""),
    "layer.LINT": ("`layer lint`", ""),
    "layer.GENERATE": (
        "`layer generate` and `install`",
        "They also give `unmatched-alias`, `mark-on-non-tensor` and `duplicate-operator`, as "
        "warnings. `install` issues its warnings through Python's `warnings` too.",
    ),
    "onnx_graph.DATA": ("Data", "From any command that is given `--data`."),
    "int8.CALIBRATE": (
        "`int8 calibrate` and `convert`",
        "`audit --data` reports `input-range`, `constant-input` and the error `non-finite` too.",
    ),
    "int8.AUDIT": ("`int8 audit` and `diff`", "[The rules](int8-audit-rules.md) have the numbers."),
    "int8.QUANTIZE": (
        "`int8 quantize`",
        "With `--ranges` it also reports `stale-cache`, and then writes nothing. `--force` makes "
        "that a warning. With `--data` it also reports each output's fidelity, as `compare` does.",
    ),
    "onnx_graph.FIDELITY": ("Fidelity", "From `int8 compare`, `int8 quantize --data` and `half`."),
    "onnx_graph.FLOAT16": ("16-bit types", "From `half` and `int8 quantize --fp16`."),
    "half.HALF": ("`half`", ""),
    "int8.LINT": ("`int8 lint`", ""),
}


def codes_in(value):
    for name, each in value.items() if isinstance(value, dict) else ():
        yield from [(name, each)] if isinstance(each, Code) else codes_in(each)


def tables():
    """Each module's tables of codes, as `package.NAME`. A union of earlier tables is left out."""
    seen, found = set(), {}
    for file in sorted(SOURCE.rglob("*.py")):
        if not re.search(r"\bCode\(\s*\"", text := file.read_text()):
            continue
        parts = file.relative_to(SOURCE).with_suffix("").parts
        module = importlib.import_module(".".join(["trueport", *parts]).removesuffix(".__init__"))
        for name in re.findall(r"^([A-Z]\w*)(?::.*)? = ", text, re.MULTILINE):
            for kind, code in codes_in(getattr(module, name)):
                if "/" not in kind and (kind, id(code)) not in seen:
                    seen.add((kind, id(code)))
                    found.setdefault(f"{parts[0]}.{name}", {})[kind] = code
    return {name: found[name] for name in [*TABLES, *found] if name in found}


def entry(name, code):
    advice = {"Why it matters": code.why, "Fix": code.fix}
    lines = (f"- **{label}:** {escaped(text)}" for label, text in advice.items() if text)
    return f"### `{name}`", f"**{code.severity.title()}.** {code.meaning}", "\n".join(lines)


def findings_pages(found):
    blocks = {name: [] for name in FINDINGS}
    for table, codes in found.items():
        package, _, name = table.partition(".")
        own_name = package if name == "CODES" else name.lower()
        heading, remark = TABLES.get(table, (f"`{own_name}`", ""))
        entries = (block for each in codes.items() for block in entry(*each))
        blocks[PAGE_OF.get(package, "onnx")] += [f"## {heading}", remark, *entries]
    lead = "These are the codes that [a report](reports.md#findings) can hold."
    return {
        f"{name}-findings.md": page(title, textwrap.fill(f"{lead} {text}", 100), *blocks[name])
        for name, (title, text) in FINDINGS.items()
    }


def pages():
    """The text of each generated page, by its name in REFERENCE."""
    commands = commands_page(get_command(app))
    return {"commands.md": commands, "api.md": api_page(), **findings_pages(tables())}


if __name__ == "__main__":
    for name, text in pages().items():
        (REFERENCE / name).write_text(text)
