"""What a schema cannot say about an operator, and the user can."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from trueport.errors import InputError
from trueport.schema import Schema

OptionTable = Mapping[str, str | Sequence[str]]

_FLAGS = ("non-differentiable", "changes-dtype", "fallthrough", "checked", "const-ref")
# A type can hold nothing that would end a declaration or start a comment.
_WITH_VALUE = re.compile(r"writes:\w+|type:\w+:[\w:<>,& ]+", re.ASCII)


@dataclass(frozen=True)
class Options:
    words: tuple[str, ...] = ()

    def __contains__(self, flag: str) -> bool:
        return flag in self.words

    @property
    def writes(self) -> list[str]:
        return [word.removeprefix("writes:") for word in self.words if word.startswith("writes:")]

    @property
    def types(self) -> dict[str, str]:
        parts = (word.split(":", 2) for word in self.words if word.startswith("type:"))
        return {name: cpp_type for _, name, cpp_type in parts}


def is_option(word: str) -> bool:
    return word in _FLAGS or bool(_WITH_VALUE.fullmatch(word))


def matches(pattern: str, schema: Schema) -> bool:
    """A pattern may leave out the namespace and the overload, and may hold `*` and `?`."""
    name = f"{schema.name}.{schema.overload or 'default'}"
    prefix = f"{schema.namespace}::" if "::" in pattern else ""
    return any(fnmatchcase(prefix + form, pattern) for form in (schema.name, name))


class Choices:
    """The exclusions and options of one run. One that fits no operator is a typing error."""

    def __init__(
        self, schemas: Sequence[Schema], exclude: Iterable[str], options: OptionTable | None
    ) -> None:
        self.exclude = [exclude] if isinstance(exclude, str) else list(exclude)
        self.options = {
            pattern: [words] if isinstance(words, str) else list(words)
            for pattern, words in (options or {}).items()
        }
        for pattern in (*self.exclude, *self.options):
            if not any(matches(pattern, schema) for schema in schemas):
                raise InputError(f"{pattern} matches no operator")
        for pattern, words in self.options.items():
            for word in words:
                if not is_option(word):
                    known = ", ".join(_FLAGS)
                    raise InputError(
                        f"{pattern}: {word!r} is not an option. "
                        f"Use {known}, writes:ARGUMENT or type:ARGUMENT:C++TYPE"
                    )
            _check_arguments(pattern, Options(tuple(words)), schemas)

    def excludes(self, schema: Schema) -> bool:
        return any(matches(pattern, schema) for pattern in self.exclude)

    def words_for(self, schema: Schema) -> list[str]:
        chosen = (words for pattern, words in self.options.items() if matches(pattern, schema))
        return [word for words in chosen for word in words]


def _check_arguments(pattern: str, options: Options, schemas: Sequence[Schema]) -> None:
    arguments = [arg for schema in schemas if matches(pattern, schema) for arg in schema.arguments]
    for name in options.writes:
        if not any(arg.name == name and arg.type.holds_tensors for arg in arguments):
            raise InputError(f"{pattern} has no tensor argument {name}")
    for name in options.types:
        if name != "return" and not any(arg.name == name for arg in arguments):
            raise InputError(f"{pattern} has no argument {name}")
