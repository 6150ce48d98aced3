"""C++ names for the names of a schema, which the parser has limited to letters, digits and _."""

import re

from trueport.schema import Schema

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit
    continue decltype default delete do double dynamic_cast else enum explicit export extern false
    float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
    operator or or_eq private protected public register reinterpret_cast requires return short
    signed sizeof static static_assert static_cast struct switch template this thread_local throw
    true try typedef typeid typename typeof union unsigned using virtual void volatile while xor
    xor_eq"""
# The macros in lower case that compilers and system headers define.
_MACROS = """errno linux unix i386 stdin stdout stderr math_errhandling sched_priority interface
    small near far min_ max_"""
# What a kernel itself declares or calls.
_OURS = """ks op stack guard returned arguments base view element replay reverse tag argument
    copy_arguments result_at find_operator increment_version as_view for_each_view needs_replay
    reverse_of"""
_RESERVED = frozenset(f"{_KEYWORDS} {_MACROS} {_OURS}".split())
_SAFE = re.compile(r"(?!(arg|s[aeit]|sigev)_|.*_t$)[a-z]\w*")


def parameter_name(name: str) -> str:
    """A name in capitals could be any header's macro, so it gets a prefix too."""
    return name if _SAFE.fullmatch(name) and name not in _RESERVED else f"arg_{name}"


def parameter_names(schema: Schema) -> list[str]:
    taken: set[str] = set()
    return [unique(parameter_name(argument.name), taken) for argument in schema.arguments]


def operator_struct(schema: Schema) -> str:
    """The name of an `aten` overload in `at::_ops`."""
    return schema.local_name.replace(".", "_")


def unique(name: str, taken: set[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    taken.add(candidate)
    return candidate
