"""Whether a failure at reduced sizes would show at the problem's own, or comes from the reduction.

Each size that was changed is made whole in turn, while the others shrink to pay for it.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

from trueport.check.reference.answer import RefusedError
from trueport.check.sources.generated.bench import Question
from trueport.check.sources.generated.examiner import Examiner, Objection, of_rehearsal
from trueport.check.sources.generated.formats.base import Sizes
from trueport.check.sources.generated.literals import spelled_out
from trueport.check.sources.generated.sizes.scales import Scales


@dataclass(frozen=True)
class Attribution:
    is_own: bool  # the failure holds at the problem's own sizes
    passing: Sizes | None = None  # sizes nearer to those, at which it does not show


def attribute(
    examiner: Examiner, scales: Scales, question: Question, objection: Objection, right: list[Sizes]
) -> Attribution:
    """`right` has the sizes at which the answer has been right, with these weights."""

    def shows(sizes: Sizes) -> bool | None:
        """None if that cannot be told there, because something else goes wrong."""
        if sizes == question.sizes:
            return True
        with suppress(RefusedError):
            other = examiner.ask(replace(question, sizes=sizes))
            return other.code == objection.code or None if other else False
        return None

    changed = scales.changed(question.sizes)
    free = {name for sizes in right for name in scales.changed(sizes)}  # so not written in
    spelled = spelled_out(examiner.submission, {x: scales.own[x] for x in changed if x not in free})
    if not changed or (objection.is_of_precision and not spelled):
        return Attribution(is_own=True)
    if scales.affords(scales.own) and (is_shown := shows(scales.own)) is not None:
        return Attribution(is_shown, None if is_shown else scales.own)
    if (settled := _by_rehearsal(examiner, scales, question, objection)) is not None:
        nearer = [] if settled else [*scales.nearest(), scales.largest]
        return Attribution(settled, next((each for each in nearer if shows(each) is False), None))

    is_excused = False
    if spelled:  # only to make them all whole at once would cure it
        together = scales.with_whole(*spelled)[:1]
        if (is_shown := shows(together[0]) if together else None) is False:
            return Attribution(is_own=False, passing=together[0])
        is_excused = not is_shown

    unsettled, harmless = [], set()
    for name in spelled if objection.is_of_precision else changed:
        for whole in scales.with_whole(name):
            if is_shown := shows(whole):
                break
            if is_shown is False:
                if cut := shows({**whole, name: question.sizes[name]}):
                    return Attribution(is_own=False, passing=whole)
                if cut is False:  # it is right with this length either way
                    harmless.add(name)
        else:
            unsettled.append(name)
    if objection.is_of_precision:
        return Attribution(is_own=True)
    if is_excused or not unsettled:
        return Attribution(is_own=not is_excused)

    kept = [name for name in scales.own if name not in changed]
    largest = [scales.largest, *scales.with_whole(*kept)][-1]
    if (is_shown := shows(largest)) is False:
        return Attribution(is_own=False, passing=largest)
    block = max(each.longest_block for each in examiner.replies)
    is_ragged = any(largest[x] % math.gcd(scales.own[x], block) for x in {*unsettled} - harmless)
    return Attribution(bool(is_shown) and not is_ragged and _is_one_path(examiner, scales, largest))


def _is_one_path(examiner: Examiner, scales: Scales, sizes: Sizes) -> bool:
    """An answer may split its work otherwise when a length is short."""
    own, reduced = examiner.rehearse(scales.own), examiner.rehearse(sizes)
    return not (own and reduced) or own.launches == reduced.launches


def _by_rehearsal(
    examiner: Examiner, scales: Scales, question: Question, objection: Objection
) -> bool | None:
    """For the failures that need no values, and so show at the full size too."""
    if not (objection.is_loud or objection.code.startswith(("out-of-bounds", "skipped-work"))):
        return None
    if not (reply := examiner.rehearse(scales.own)):
        return None
    if objection.code == "skipped-work":  # it may hand other sizes to PyTorch
        if of_rehearsal(reply) or not (reply.launches or reply.error):
            return True
        reduced = examiner.rehearse(question.sizes)
        return False if reduced and reply.launches > reduced.launches == 0 else None
    if reply.error:
        return objection.message.endswith(reply.error) or bool(reply.faults) or None
    return bool(reply.faults)
