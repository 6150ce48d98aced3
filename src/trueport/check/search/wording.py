"""The sentences of a search: when the kernel is wrong, and what was tried."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from textwrap import shorten

from trueport.check.search.reduction import Condition, Setting
from trueport.check.search.sequences import Relapse
from trueport.check.search.space import REDRAWN, THOROUGH, Change, Space, Value, Variation
from trueport.check.search.tester import Result
from trueport.report.text import counted

_VERBS = {"crash": "crashes", "timeout": "hangs", "wrong-gradient": "the gradient is wrong"}
_WAYS = {
    "optionals": "optional tensors",
    "aliases": "one tensor as two arguments",
    "broadcasts": "broadcasting",
    "weights": "weights and modes",
    "offsets": "a huge input",
}
_SHOWN = 3  # values in a list


def explained(condition: Condition, message: str) -> str:
    """After a sentence such as "wrong whenever `a.shape[1]` is odd; right for 2, 4 and 8"."""
    verb, rule = _VERBS.get(condition.symptom, "wrong"), condition.rule
    if clauses := when(condition):
        contrasts = [*filter(None, map(_contrast, condition.settings)), *_right_sizes(condition)]
        conjunction = "whenever" if rule.clauses and rule.is_exact else "when"
        sentence = "; right ".join([f"{verb} {conjunction} {clauses}", *contrasts[-1:]])
    elif REDRAWN in condition.witness.changes:
        sentence = f"{verb} for some data like the example's"
    elif len(condition.verdicts) > 1 and THOROUGH not in condition.witness.changes:
        sentence = f"{verb} at {'all' if rule.is_exact else 'most'} of the sizes that were tried"
    else:
        return message
    return f"{sentence}: {message}"


def when(condition: Condition) -> str:
    changes = [_either(each.wrong) for each in condition.settings]
    return " and ".join([*changes, *condition.rule.words(condition.verdicts)])


def after(relapse: Relapse, space: Space) -> str:
    """Such as "after a call with another `offset`"."""
    if len(relapse.earlier) > 1:
        return f"after {len(relapse.earlier):,} other calls"
    first, second = relapse.earlier[0], relapse.result.variation
    differences = {
        each.knob: _difference(each, first, second)
        for each in sorted({*first.changes} ^ {*second.changes} - {THOROUGH}, key=repr)
        if each != THOROUGH
    }
    parts = list(differences.values())
    shapes = {
        name: [space.shape(name, each.sizes) for each in (first, second)] for name in space.shapes
    }
    for name, (old, new) in [each for each in shapes.items() if each[1][0] != each[1][1]][:1]:
        is_as_large = math.prod(old) == math.prod(new)
        parts.append(
            f"another shape of `{name}`{' and as many elements' * is_as_large} ({old}, then {new})"
        )
    return f"after a call with {' and '.join(parts) or 'the same arguments'}"


def coverage(space: Space, results: Sequence[Result]) -> str:
    """What was varied, over what range, and what the kernel refused."""
    judged = [each.variation for each in results if each.verdict in ("passed", "failed")]
    parts = [f"{counted(len(judged), 'other input')} judged"]
    ranges = [
        f"`{dimension.name}` from {min(sizes):,} to {max(sizes):,}"
        for at, dimension in enumerate(space.dimensions)
        if len(sizes := {dimension.size, *(each.sizes[at] for each in judged)}) > 1
    ]
    parts += [f"Sizes: {', '.join(ranges)}"] * bool(ranges)
    tried = {change for each in judged for change in each.changes}
    ways = dict.fromkeys(each.way for each in space.changes if each in tried)
    details = [
        _varied(way, [e for e in space.changes if e in tried and e.way == way]) for way in ways
    ]
    parts += [f"Varied: {', '.join(details)}"] * bool(details)
    refused = [each for each in results if each.verdict == "refused"]
    reasons = [f"{reason} ({number})" for reason, number in _reasons(refused).most_common(_SHOWN)]
    parts += [f"The kernel refused {len(refused):,}: {'; '.join(reasons)}"] * bool(refused)
    if illegal := sum(each.verdict == "illegal" for each in results):
        parts.append(f"{illegal:,} turned out not to be legal")
    return ". ".join([*parts, *(each[0].upper() + each[1:] for each in space.remarks)])


def words_of(change: Change) -> str:
    return _either([change])


def _spelled(value: Value) -> str:
    if isinstance(value, float) and not (1 <= abs(value) < 1e7 and value.is_integer()):
        return f"{value:g}"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,.0f}"
    return str(value)


def _listed(words: Iterable[str], conjunction: str) -> str:
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def _either(changes: Sequence[Change]) -> str:
    if "{}" not in changes[0].words:
        return changes[0].words
    return changes[0].words.replace("{}", _values(changes, "or"))


def _values(changes: Sequence[Change], conjunction: str) -> str:
    values = [each.value for each in changes[:_SHOWN]]
    if all(isinstance(each, int | float) for each in values):
        values.sort(key=lambda each: abs(each) if isinstance(each, int | float) else 0)
    is_quoted = changes[0].kind == "value"
    spelled = (repr(e) if is_quoted and isinstance(e, str) else _spelled(e) for e in values)
    return _listed(spelled, conjunction)


def _contrast(setting: Setting) -> str:
    usual = setting.wrong[0].usual
    is_number = isinstance(setting.wrong[0].value, int | float)
    if "{}" not in setting.wrong[0].words or not (usual or (setting.right and is_number)):
        return ""
    right = [_values([each], "") for each in setting.right[-_SHOWN:]]
    return f"for {_listed([usual] * bool(usual) + right[bool(usual) - _SHOWN :], 'and')}"


def _right_sizes(condition: Condition) -> list[str]:
    """The nearest that pass, if one number tells them apart."""
    quantities = {each.quantity.name: each.quantity for each in condition.rule.clauses}
    if len(quantities) != 1 or any(each.other for each in condition.rule.clauses):
        return []
    (quantity,) = quantities.values()
    verdicts, near = condition.verdicts, quantity.of(condition.witness.sizes)
    right = {quantity.of(each) for each in verdicts if not verdicts[each]}
    right -= {quantity.of(each) for each in verdicts if verdicts[each]}
    # A power of two says more than its odd neighbours do.
    ranked = sorted(right, key=lambda n: abs(math.log((n + 1) / (near + 1))) + n % 2 + (n % 8 > 0))
    return (
        [f"for {_listed((f'{each:,}' for each in sorted(ranked[:_SHOWN])), 'and')}"]
        if right
        else []
    )


def _difference(change: Change, first: Variation, second: Variation) -> str:
    if change.kind != "value":
        return "other data" if change == REDRAWN else f"one difference ({words_of(change)})"
    old, new = (
        next((_values([e], "") for e in each.changes if e.knob == change.knob), change.usual)
        for each in (first, second)
    )
    return f"another `{change.target}` ({old}, then {new})"


def _varied(way: str, changes: Sequence[Change]) -> str:
    if way == "values":
        scales = [float(str(each.value)) for each in changes if each.kind.startswith("scale")]
        if not scales:
            return "patterns of values"
        return f"values (scales from {min([1, *scales]):g} to {max([1, *scales]):g}, and patterns)"
    if way in ("scalars", "optionals", "integers", "masks"):
        return (
            f"{_WAYS.get(way, way)} ({', '.join(dict.fromkeys(f'`{e.target}`' for e in changes))})"
        )
    if way == "dtypes":
        return f"dtypes ({', '.join(dict.fromkeys(str(each.value) for each in changes))})"
    return _WAYS.get(way, way)


def _reasons(results: Iterable[Result]) -> Counter[str]:
    """Messages that differ only in their numbers count as the first of them."""
    firsts: dict[str, str] = {}
    return Counter(
        firsts.setdefault("".join(filter(str.isalpha, each.reason))[:40], shorten(each.reason, 120))
        for each in results
    )
