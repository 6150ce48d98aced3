"""The parts of a schema. Each prints as text that parses back to an equal value."""

from collections.abc import Iterator
from dataclasses import dataclass, field

LIST, OPTIONAL, TUPLE = "[]", "?", "()"


@dataclass(frozen=True, slots=True)
class Position:
    file: str
    line: int
    column: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, slots=True)
class Alias:
    """The mark in `Tensor(a! -> *)`. `Tensor!` is a write with no sets."""

    sets: tuple[str, ...] = ()
    is_write: bool = False
    after: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not self.sets:
            return "!"
        after = f" -> {'|'.join(self.after)}" if self.after else ""
        return f"({'|'.join(self.sets)}{'!' * self.is_write}{after})"


@dataclass(frozen=True, slots=True)
class Type:
    """`name` is a type's own name, or `[]`, `?` or `()` for a list, an optional or a tuple."""

    name: str
    parameters: tuple["Type", ...] = ()
    size: int | None = None
    alias: Alias | None = None

    def __str__(self) -> str:
        inner = ", ".join(map(str, self.parameters))
        if self.name == LIST:
            text = f"{inner}[{'' if self.size is None else self.size}]"
        elif self.name == OPTIONAL:
            text = f"{inner}?"
        elif self.name == TUPLE:
            text = f"({inner})"
        else:
            text = f"{self.name}({inner})" if inner else self.name
        return f"{text}{self.alias or ''}"

    def walk(self) -> Iterator["Type"]:
        yield self
        for parameter in self.parameters:
            yield from parameter.walk()

    @property
    def unmarked(self) -> "Type":
        return Type(self.name, tuple(part.unmarked for part in self.parameters), self.size)

    @property
    def holds_tensors(self) -> bool:
        return any(part.name == "Tensor" for part in self.walk())

    @property
    def holds_list(self) -> bool:
        return any(part.name == LIST for part in self.walk())


@dataclass(frozen=True, slots=True)
class Argument:
    """An argument or a result. `default` is the text of the value."""

    type: Type
    name: str = ""
    default: str | None = None
    keyword_only: bool = False
    position: Position | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        default = "" if self.default is None else f"={self.default}"
        return f"{self.type} {self.name}{default}".rstrip()

    @property
    def marks(self) -> list[Alias]:
        """Libraries mean the same by `Tensor(a!)[]` and `Tensor[](a!)`, so depth is ignored."""
        return [part.alias for part in self.type.walk() if part.alias]

    @property
    def is_written(self) -> bool:
        return any(mark.is_write for mark in self.marks)

    @property
    def alias_sets(self) -> frozenset[str]:
        return frozenset(name for mark in self.marks for name in (*mark.sets, *mark.after))


@dataclass(frozen=True, slots=True, kw_only=True)
class Schema:
    """One overload. `is_composite` is None where the source does not say."""

    namespace: str = ""
    name: str
    overload: str = ""
    arguments: tuple[Argument, ...] = ()
    results: tuple[Argument, ...] = ()
    more_arguments: bool = False
    more_results: bool = False
    position: Position | None = field(default=None, compare=False, repr=False)
    is_composite: bool | None = field(default=None, compare=False, repr=False)
    tags: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def __str__(self) -> str:
        arguments = [str(argument) for argument in self.arguments]
        keyword_only = [argument.keyword_only for argument in self.arguments]
        if any(keyword_only):
            arguments.insert(keyword_only.index(True), "*")
        arguments += ["..."] * self.more_arguments
        results = [*map(str, self.results), *["..."] * self.more_results]
        returned = ", ".join(results)
        if len(results) != 1 or returned.startswith("("):
            returned = f"({returned})"
        return f"{self.full_name}({', '.join(arguments)}) -> {returned}"

    @property
    def local_name(self) -> str:
        """`name.overload`"""
        return f"{self.name}.{self.overload}" if self.overload else self.name

    @property
    def full_name(self) -> str:
        """`namespace::name.overload`"""
        return f"{self.namespace}::{self.local_name}" if self.namespace else self.local_name
