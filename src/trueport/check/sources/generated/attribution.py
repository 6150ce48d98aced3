"""Whether a failure at reduced sizes would show at the problem's own, or comes from the reduction.

Each size that was changed is made whole in turn, while the others shrink to pay for it.
"""

import ast
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations

from trueport.check.reference.answer import RefusedError
from trueport.check.sources.generated.bench import Question
from trueport.check.sources.generated.examiner import Examiner, Objection, of_rehearsal
from trueport.check.sources.generated.formats.base import Sizes
from trueport.check.sources.generated.sizes.scales import Scales


@dataclass(frozen=True)
class Attribution:
    is_own: bool  # the failure holds at the problem's own sizes
    passing: Sizes | None = None  # sizes nearer to those, at which it does not show


def attribute(
    examiner: Examiner, scales: Scales, question: Question, objection: Objection
) -> Attribution:
    def shows(sizes: Sizes) -> bool | None:
        """None if that cannot be told there, because something else goes wrong."""
        with suppress(RefusedError):
            other = examiner.ask(replace(question, sizes=sizes))
            return other.code == objection.code or None if other else False
        return None

    changed = scales.changed(question.sizes)
    if not changed or objection.is_of_precision:
        return Attribution(is_own=True)
    if scales.affords(scales.own) and (is_shown := shows(scales.own)) is not None:
        return Attribution(is_shown, None if is_shown else scales.own)
    if (settled := _by_rehearsal(examiner, scales, objection)) is not None:
        passing = (each for each in scales.nearest() if not settled and shows(each) is False)
        return Attribution(settled, next(passing, None))

    unsettled = []
    for name in changed:
        for whole in scales.with_whole(name):
            if (is_shown := shows(whole)) is False and shows({**whole, name: question.sizes[name]}):
                return Attribution(is_own=False, passing=whole)
            if is_shown:
                break
        else:
            unsettled.append(name)
    literals = set(_literals(examiner))
    named = [name for name in changed if _is_among(scales.own[name], literals)]
    # With one size written into the answer, making that whole would have cured it.
    if len(named) > 1 or set(named) & set(unsettled) or _has_product(scales, changed, literals):
        return Attribution(is_own=False)
    if not unsettled:
        return Attribution(is_own=True)
    largest = scales.resizer.reduced(scales.large)
    if (is_shown := shows(largest)) is False:
        return Attribution(is_own=False, passing=largest)
    block = max(each.longest_block for each in examiner.replies)
    are_alike = (not largest[name] % math.gcd(scales.own[name], block) for name in unsettled)
    return Attribution(bool(is_shown) and all(are_alike))


def _by_rehearsal(examiner: Examiner, scales: Scales, objection: Objection) -> bool | None:
    """For the failures that need no values, and so show at the full size too."""
    if not (objection.is_loud or objection.code.startswith(("out-of-bounds", "skipped-work"))):
        return None
    if not (reply := examiner.rehearse(scales.own)):
        return None
    if objection.code == "skipped-work":  # it may hand other sizes to PyTorch
        has_fault = bool(of_rehearsal(reply))
        return True if has_fault or not (reply.launches or reply.error) else None
    if reply.error:
        return objection.message.endswith(reply.error) or bool(reply.faults) or None
    return bool(reply.faults)


def _literals(examiner: Examiner) -> Iterator[float]:
    """The numbers in the answer's text. They can excuse it, and never convict it."""
    for name, source in examiner.submission.files:
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(source, name)):
                if isinstance(node, ast.Constant) and type(node.value) in (int, float):
                    yield node.value  # type: ignore[misc]


def _is_among(size: int, literals: set[float]) -> bool:
    forms = size, size - 1, 1 / size, size**0.5, size**-0.5
    floats = [each for each in literals if isinstance(each, float)]
    is_near = any(math.isclose(form, each, rel_tol=1e-3) for form in forms for each in floats)
    return is_near or size in literals


def _has_product(scales: Scales, changed: list[str], literals: set[float]) -> bool:
    """Of sizes, such that no one of them could be made whole to cure it."""
    groups = (group for count in (2, 3, 4) for group in combinations(changed[:8], count))
    return any(_is_among(math.prod(scales.own[x] for x in group), literals) for group in groups)
