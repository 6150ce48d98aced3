"""Which operators a sweep is about."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache

from trueport.check.operators.loading import UserCode
from trueport.check.settings import exactly
from trueport.errors import InputError
from trueport.torch_private import Overload, find_operator, is_defined_by_torch, operator_names


@cache
def load_libraries(libraries: tuple[str, ...]) -> list[str]:
    """The operators that the libraries define. Importing one may also define more of torch's."""
    before, user = set(operator_names()), UserCode()
    for library in libraries:
        user.load("--load", library)
    return sorted(name for name in set(operator_names()) - before if not is_defined_by_torch(name))


def operators_in_scope(libraries: tuple[str, ...], patterns: Sequence[str]) -> list[str]:
    """With no pattern: those of the libraries or, if these define none, all of ATen."""
    loaded, known = load_libraries(libraries), sorted(operator_names())
    aten = [name for name in known if name.startswith("aten::")]
    if not patterns:
        return loaded or aten
    chosen: set[str] = set()
    for pattern in patterns:
        groups = [known] if "::" in pattern else [loaded, aten]
        matches = ([name for name in group if _matches(name, pattern)] for group in groups)
        if not (found := next(filter(None, matches), None)):
            raise InputError(f"--op {pattern}: no such operator; --load names its library")
        chosen.update(found)
    return sorted(chosen)


def overload_named(name: str) -> Overload:
    overload: Overload = find_operator(exactly(name))
    return overload


def _matches(name: str, pattern: str) -> bool:
    """`gelu` means every overload, and `gelu.default` the one with no name."""
    packet, _, overload = (name if "::" in pattern else name.partition("::")[2]).partition(".")
    return fnmatchcase(f"{packet}.{overload or 'default'}" if "." in pattern else packet, pattern)
