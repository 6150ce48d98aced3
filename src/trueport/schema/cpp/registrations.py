"""The `def` and `impl` calls of a C++ file, with those of the functions that a library calls."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from trueport.schema.cpp.constants import Scope, changing_names
from trueport.schema.cpp.syntax import Node, Source, flatten, spell, split

_MOST_STEPS = 1_000_000  # of following calls, which can multiply
_DEEPEST = 30  # brackets and calls, around a call that is still followed
_DEFINES_NOTHING = re.compile(
    r"IMPL|DISPATCH|CHECK|ASSERT|LOG|WARN|UNUSED|DIAGNOSTIC|TORCH_(FN|BOX|SELECTIVE)"
)
_SCHEMA = re.compile(r"\)\s*->")


@dataclass(frozen=True)
class Block:
    """A `TORCH_LIBRARY` macro or one of its relatives. Empty fields are not known."""

    namespace: str = ""
    key: str = ""
    line: int = 0
    variable: str = ""  # the library, which a function outside any block may be given too


@dataclass(frozen=True)
class Registration:
    """`m.def(text, ...)` or `m.impl(text, ...)`. `text` is None if it is computed at run time."""

    method: str
    text: str | None
    rest: list[list[Node]]
    block: Block
    line: int
    tags: frozenset[str] = frozenset()

    @property
    def function(self) -> list[Node]:
        """The kernel, if one is given."""
        given = [part for part in self.rest if part and not _is_tags_or_policy(part)]
        return given[-1] if given else []

    @property
    def key(self) -> str:
        """The dispatch key, from the call itself or else from its block."""
        function = self.function
        if len(function) == 2 and function[0].word == "dispatch":
            named = split(function[1].children)[:1]
        else:
            named = self.rest[:1] if self.method == "impl" and len(self.rest) > 1 else []
        return named[0][-1].word.removeprefix("k") if named and named[0] else self.block.key


@dataclass(frozen=True)
class Gap:
    """Code that may define operators, and that the file does not hold."""

    cause: str
    block: Block
    line: int


@dataclass
class _Helper:
    """A function that is given a library."""

    parameters: list[str]
    variable: str
    body: Sequence[Node]
    scope: Scope
    is_called: bool = False


def registrations(source: Source, namespace: str | None = None) -> Iterator[Registration | Gap]:
    """`namespace` stands in for a macro that the build defines, such as TORCH_EXTENSION_NAME."""
    return _Search(source, namespace).run()


class _Search:
    def __init__(self, source: Source, namespace: str | None) -> None:
        self.nodes, self.namespace = source.nodes, namespace
        self.helpers: dict[str, list[_Helper]] = {}
        # A block may call a function that stands below it, so blocks are searched last.
        self.blocks: list[tuple[Sequence[Node], Block, Scope]] = []
        self.steps = 0
        self.has_library = any(
            node.word in ("Library", "MAKE_TORCH_LIBRARY") for node in flatten(self.nodes)
        )

    def run(self) -> Iterator[Registration | Gap]:
        yield from self.search(self.nodes, Block(), Scope(frozenset(changing_names(self.nodes))), 0)
        for nodes, block, scope in self.blocks:
            yield from self.search(nodes, block, scope, 0)
        for helper in [each for group in self.helpers.values() for each in group][::-1]:
            if not helper.is_called:
                yield from self.enter(helper, [], Block(), helper.scope, 0)

    def search(
        self, nodes: Sequence[Node], block: Block, scope: Scope, depth: int
    ) -> Iterator[Registration | Gap]:
        statement: list[Node] = []
        is_own = is_class = False  # whether the statement has named the library, or a class
        for node in nodes:
            self.steps += bool(block.variable)
            if node.word == ";":
                scope.declare(statement)
                if len(statement) == 1 and block.variable and _may_define(statement[0].word, block):
                    yield Gap(f"{statement[0].word} is a macro of another file", block, node.line)
                statement, is_own, is_class = [], False, False
                continue
            if node.kind == "include" and block.variable and not block.key:
                yield Gap("an #include", block, node.line)
            elif node.kind == "(" and not is_class:
                yield from self.call(statement, node, block, scope, depth, is_own)
            if node.kind == "{" and self.take_body(statement, node, block, scope):
                statement = []
                continue
            if node.children and _callee(statement) not in ("def", "impl"):
                is_open = "namespace" in [each.word for each in statement[-2:]]
                inner = scope if is_open else scope.inner()
                yield from self.search(node.children, block, inner, depth + 1)
            is_own |= node.kind == "name" and node.word == block.variable
            is_class |= node.word == "class_"
            statement.append(node)
            if node.kind == "{" and (len(statement) > 1 and statement[-2].kind == "("):
                statement = []

    def take_body(self, head: list[Node], body: Node, block: Block, scope: Scope) -> bool:
        """Set aside the body of a block or of a helper, and pass over one for pybind11."""
        name, brackets = _signature(head)
        parts = split(brackets.children)
        if "TORCH_LIBRARY" in name.word and parts and not block.variable:
            key = spell(parts[1]) if len(parts) == 3 else ""
            inner = Block(_namespace(parts[0], self.namespace), key, name.line, spell(parts[-1]))
            self.blocks.append((body.children, inner, scope.inner()))
            return True
        if block.variable or not name.word or name.word in ("if", "for", "while", "switch"):
            return False
        declared = [split(part, "=")[0] for part in parts if part]
        names = [part[-1].word if part else "" for part in declared]
        for part, variable in zip(declared, names, strict=True):
            if any(node.word in ("Library", "StableLibrary") for node in part):
                helper = _Helper(names, variable, body.children, scope)
                self.helpers.setdefault(name.word, []).append(helper)
                return True
        words = {node.word for node in brackets.children}
        return name.word.endswith("_MODULE") or bool(words & {"module", "module_"})

    def call(
        self, head: list[Node], brackets: Node, block: Block, scope: Scope, depth: int, is_own: bool
    ) -> Iterator[Registration | Gap]:
        name, arguments = _callee(head), split(brackets.children)
        is_method = len(head) > 1 and head[-2].word in (".", "->")
        if is_method and name in ("def", "impl", "op", "schema"):
            first, *rest = arguments or [[]]
            text, line = scope.text(first), first[0].line if first else brackets.line
            tags = scope.tags([node for part in rest for node in part])
            if name == "impl":
                yield Registration(name, text, rest, block, line)
            elif text and "(" in text and (name == "def" or _SCHEMA.search(text)):
                yield Registration("def", text, rest, block, line, tags)
            elif name == "def" and (is_own or (text is None and self.is_suspect(first, block))):
                yield Registration(name, text, rest, block, line, tags)
        elif not is_method and (gap := self.gap(name, arguments, block)):
            overloads = self.helpers.get(name, []) if self.steps < _MOST_STEPS else []
            fitting = [each for each in overloads if len(each.parameters) >= len(arguments)]
            if fitting and depth < _DEEPEST:
                helper = min(fitting, key=lambda each: len(each.parameters))
                yield from self.enter(helper, arguments, block, scope, depth + 1)
            elif not block.key:
                yield Gap(gap, block, brackets.line)

    def is_suspect(self, argument: list[Node], block: Block) -> bool:
        """Whether a computed `def` on some other object may be a library's."""
        is_constructor = bool(argument) and argument[0].word in ("init", "pickle")
        return not is_constructor and bool(block.variable or self.has_library)

    def gap(self, name: str, arguments: list[list[Node]], block: Block) -> str | None:
        """Why a call may define operators."""
        if name in ("", "if", "while", "sizeof", "decltype", "static_cast"):
            return None
        if any(_is_library(part, block) for part in arguments):
            return f"{name} is given the library"
        has_schema = any(
            node.kind == "string" and _SCHEMA.search(node.text) and "Tensor" in node.text
            for part in arguments
            for node in part
        )
        if (block.variable or has_schema) and _may_define(name, block):
            return f"{name} is a macro of another file"
        return None

    def enter(
        self, helper: _Helper, arguments: list[list[Node]], block: Block, caller: Scope, depth: int
    ) -> Iterator[Registration | Gap]:
        helper.is_called = True
        scope = helper.scope.inner()
        for at, name in enumerate(helper.parameters):
            scope.bind(name, caller.value(arguments[at] if at < len(arguments) else []))
        return self.search(helper.body, replace(block, variable=helper.variable), scope, depth)


def _signature(head: Sequence[Node]) -> tuple[Node, Node]:
    """The name and the brackets in front of a body. Both are empty if it is no function's."""
    last = [node for node in head[-4:] if node.word not in ("const", "noexcept")][-2:]
    if [node.kind for node in last] == ["name", "("]:
        return last[0], last[1]
    return Node("", "", 0), Node("", "", 0)


def _callee(head: Sequence[Node]) -> str:
    """The name in front of a bracket, and of a template's arguments."""
    last = list(head[-20:])
    depth = 0
    while last and (depth or last[-1].word == ">"):
        depth += {">": 1, "<": -1}.get(last.pop().word, 0)
    return last[-1].word if last and last[-1].kind == "name" else ""


def _is_library(argument: Sequence[Node], block: Block) -> bool:
    """`m`, `&m` or `*m`."""
    return (
        bool(block.variable)
        and len(argument) < 3
        and spell(argument).lstrip("&*") == block.variable
    )


def _may_define(name: str, block: Block) -> bool:
    """Whether a name looks like a macro that could hold a `def`."""
    return name.isupper() and len(name) > 2 and not (block.key or _DEFINES_NOTHING.search(name))


def _is_tags_or_policy(nodes: list[Node]) -> bool:
    words = [node.text for node in flatten(nodes)]
    return nodes[0].kind == "{" or any(
        "Tag::" in word or "AliasAnalysisKind" in word or word.lower().endswith("tags")
        for word in words
    )


def _namespace(nodes: list[Node], given: str | None) -> str:
    pasted = len(nodes) == 2 and "CONCAT" in nodes[0].word
    name = ""
    for word in map(spell, split(nodes[1].children) if pasted else [nodes]):
        word = word.replace("TORCH_EXTENSION_NAME", given or "?")
        # _C is a common namespace; a longer name in capitals is a macro.
        is_macro = word.isupper() and word[0] != "_" and "_" in word
        name += (given or "?") if is_macro else word
    return name if name.isascii() and name.isidentifier() else ""
