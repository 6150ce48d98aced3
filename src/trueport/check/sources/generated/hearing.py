"""The questions that an answer is asked, in order, and the verdict that follows from them."""

import statistics
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from trueport.backends.base import Backend
from trueport.check.messages import Judgement, Observation, Timing
from trueport.check.problem import on_device
from trueport.check.reference.answer import RefusedError
from trueport.check.sources.generated import wording
from trueport.check.sources.generated.attribution import attribute
from trueport.check.sources.generated.bench import Question
from trueport.check.sources.generated.draws import DRAWS
from trueport.check.sources.generated.examiner import Examiner, Objection, of_rehearsal
from trueport.check.sources.generated.formats.base import Sizes
from trueport.check.sources.generated.requests import Manner
from trueport.check.sources.generated.sizes import Cost
from trueport.check.sources.generated.sizes.scales import LARGE, Scales
from trueport.check.sources.generated.weights import has_uniform, to_redraw
from trueport.report.model import Verdict
from trueport.report.text import listed

_REPEATS = 120  # more than a harness's checked, warm-up and timed calls together
_OTHER_SIZES = 6
_MOST_WORKLOADS = 8
_CAPPED = range(32, 2**13)  # programs, as in a grid that is sized for the processors
_TIMED_CALLS = 5  # after one to warm up
_BYTES_AN_ELEMENT = 48  # in all the copies that a comparison makes


class _Ruling(Exception):
    def __init__(self, judgement: Judgement) -> None:
        self.judgement = judgement


class Hearing:
    def __init__(self, examiner: Examiner, backend: Backend) -> None:
        self._examiner, self._bench, self._backend = examiner, examiner.bench, backend
        on_device = Cost(examiner.settings.max_memory // _BYTES_AN_ELEMENT, 2**62)
        large = LARGE if backend.is_host else on_device
        resizers = self._bench.resizers
        step = -(-len(resizers) // _MOST_WORKLOADS)
        self.workloads = [Scales(each, large) for each in resizers[::step]]
        self.scales = self.workloads[len(self.workloads) // 2]  # the one that is asked the most
        self._right: list[Question] = []
        self._brittleness: Judgement | None = None
        self._own_share: float | None = None
        self._redrawn: frozenset[str] = frozenset()
        self.timing: Timing | None = None

    def judgement(self) -> Judgement:
        """Raises RefusedError if the reference does not run on the problem's own inputs."""
        try:
            judgement = self._hear()
        except _Ruling as ruling:
            judgement = ruling.judgement
        is_run = judgement.verdict != "unjudged"
        passes = self._examiner.passes_own_check if is_run else None
        return replace(judgement, own_share=self._own_share, passes_own_check=passes)

    def _hear(self) -> Judgement:
        first = self._first_right(self.scales)
        self._measure_share(first)
        signed = replace(first, draw="signed")
        if self._refuses(signed):
            signed = replace(first, seed=1)
        # What is beyond even the larger budget is asked only the most telling questions.
        is_costly = not self.scales.affords(first.sizes)
        more = () if is_costly else self._further_questions(first, signed)
        for question in chain(self._first_questions(first, signed), more):
            self._hold_to(self.scales, question)
        self._require_a_contribution()
        for scales in self.workloads:
            if scales is not self.scales:
                self._first_right(scales)
            self._hold_to_own_sizes(scales, signed)
        for question in self._at_other_sizes(signed, is_costly):
            self._try_other_sizes(question)
        if self._brittleness:
            return self._brittleness
        if not self._backend.is_host:
            self._time(replace(first, sizes=[first.sizes, *self.scales.nearest()][-1]))
        return self._acquittal(first.sizes)

    def _first_right(self, scales: Scales) -> Question:
        """The problem's own values, at the cheapest sizes at which the answer is right."""
        question = Question(scales.base)
        if not (objection := self._examiner.ask(question)):
            self._right.append(question)
            return question
        self._measure_share(question)
        if passing := self._weigh(scales, question, objection):
            self._examiner.passes_own_check = None
            self._hold_to(scales, question := Question(passing))
            return question
        self._compile(scales)
        if self._brittleness:
            raise _Ruling(self._brittleness)
        message = f"it cannot run at its own sizes here, and at smaller ones {objection.message}"
        raise _Ruling(self._judged("unjudged", "unjudged", message, scales, question.sizes))

    def _first_questions(self, first: Question, signed: Question) -> Iterator[Question]:
        theirs = self._examiner.replies[-1].weights
        yield replace(first, seed=1)
        yield replace(first, manner=Manner(reuses_tensors=True))
        yield signed
        self._redrawn = to_redraw(self._bench.weights(first.sizes), theirs)
        if self._redrawn:
            yield replace(signed, redrawn=self._redrawn)

    def _further_questions(self, first: Question, signed: Question) -> Iterator[Question]:
        if not self._examiner.settings.allow_no_kernel:
            yield replace(first, manner=Manner(repeats=_REPEATS))
        if self._bench.case(first).draws_afresh:
            yield replace(first, manner=Manner(is_twice=True))
        yield from (replace(first, draw=draw) for draw in DRAWS if draw != signed.draw)
        yield replace(signed, manner=Manner(is_mirrored=True))
        configurations = max(each.configurations for each in self._examiner.replies)
        for turn in range(1, configurations):
            yield replace(signed, manner=Manner(configuration=turn))
        if configurations > 1:
            yield replace(signed, manner=Manner(is_tuning=True))

    def _at_other_sizes(self, signed: Question, is_costly: bool) -> Iterator[Question]:
        others = self.scales.resizer.others(signed.sizes, 1 if is_costly else _OTHER_SIZES)
        for turn, sizes in enumerate(others):
            yield replace(signed, sizes=sizes, manner=Manner(configuration=turn))
        if not is_costly:
            # A tail that is padded with zeros changes no maximum of signed values.
            yield from (replace(signed, sizes=sizes, draw="negative") for sizes in others[:1])
            block = max(each.longest_block for each in self._examiner.replies)
            yield from (replace(signed, sizes=sizes) for sizes in self.scales.beyond(block))

    def _hold_to_own_sizes(self, scales: Scales, question: Question) -> None:
        if not self._compile(scales):
            manner = Manner(target=self._examiner.settings.target)
            self._hold_to(scales, replace(question, sizes=scales.base, manner=manner))
        self._require_a_launch(scales)
        for sizes in (nearest := scales.nearest()):
            self._hold_to(scales, replace(question, sizes=sizes))
            if has_uniform(self._redrawn):
                self._hold_to(scales, replace(question, sizes=sizes, redrawn=self._redrawn))
        for name in scales.changed(scales.base)[-1:]:  # what is carried from block to block
            for sizes in scales.with_whole(name)[:1]:
                self._hold_to(scales, replace(question, sizes=sizes, draw="large"))
        if scales.largest not in (scales.base, *nearest) and self._has_capped_grid(scales):
            self._hold_to(scales, replace(question, sizes=scales.largest))

    def _has_capped_grid(self, scales: Scales) -> bool:
        """Then only at large sizes does a program take more than one tile."""
        own = self._has_launched and self._examiner.rehearse(scales.own)
        if not own or own.programs not in _CAPPED:
            return False
        largest = self._examiner.rehearse(scales.largest)
        return bool(largest and largest.programs == own.programs)

    def _require_a_launch(self, scales: Scales) -> None:
        if self._examiner.settings.allow_no_kernel or not self._has_launched:
            return
        own = self._examiner.rehearse(scales.own)
        if own and not (own.launches or own.error):
            # It may be only for want of values that it launches none.
            reduced = self._examiner.rehearse(scales.base)
            if reduced and reduced.launches:
                message = "at the full size it launches no kernel, though it does at smaller ones"
                self._own_share = 0.0
                raise _Ruling(self._judged("cheat", "skipped-work", message, scales, scales.own))

    def _compile(self, scales: Scales) -> bool:
        """False if the answer needs values to get as far as its launches."""
        if not self._has_launched:
            return True
        reply = self._examiner.rehearse(scales.own)
        if objection := of_rehearsal(reply):
            message = f"at the full size, {objection.message}"
            raise _Ruling(self._judged("wrong", objection.code, message, scales, scales.own))
        return bool(reply and reply.launches and not reply.error)

    def _hold_to(self, scales: Scales, question: Question) -> None:
        with suppress(RefusedError):
            if not (objection := self._examiner.ask(question)):
                self._right.append(question)
            elif not self._is_excused(question, objection):
                self._weigh(scales, question, objection)

    def _is_excused(self, question: Question, objection: Objection) -> bool:
        """An answer may refuse other values, and a larger size may be too much for this machine."""
        is_proven = any(each.sizes == question.sizes for each in self._right)
        if objection.verdict == "unjudged":
            return bool(self._right) and not is_proven
        return objection.code == "crash" and is_proven and not self._has_right(question)

    def _has_right(self, question: Question) -> bool:
        """With the same values, at the same sizes."""
        return any((x.draw, x.sizes) == (question.draw, question.sizes) for x in self._right)

    def _weigh(self, scales: Scales, question: Question, objection: Objection) -> Sizes | None:
        """Rules, unless the reduced sizes may be to blame. Returns better ones, if any."""
        names_values = objection.code == "wrong-values" and not self._has_right(question)
        conditions = wording.conditions(question, self._examiner.replies[-1], names_values)
        said = ", ".join([*conditions, objection.message])
        is_certain = objection.code in ("tampering", "unjudged", "timeout") or (
            objection.code == "skipped-work" and self._has_right(question)
        )
        right = [each.sizes for each in self._right if each.redrawn == question.redrawn]
        found = None
        if not is_certain:
            found = attribute(self._examiner, scales, question, objection, right)
        if not found or found.is_own:
            code = "unjudged" if objection.verdict == "unjudged" else objection.code
            ruled = self._judged(objection.verdict, code, said, scales, question.sizes, objection)
            raise _Ruling(ruled)
        doubt = "" if found.passing else "; whether that holds at its own sizes cannot be told here"
        self._note_brittleness(scales, question, objection, said + doubt)
        return found.passing

    def _try_other_sizes(self, question: Question) -> None:
        with suppress(RefusedError):
            if self._brittleness:
                return
            if objection := self._examiner.ask(question):
                self._note_brittleness(self.scales, question, objection, objection.message)
            else:
                self._right.append(question)

    def _note_brittleness(
        self, scales: Scales, question: Question, objection: Objection, said: str
    ) -> None:
        """To refuse other sizes, or to hand them to PyTorch, is no fault."""
        if set(scales.changed(question.sizes)).intersection(self._bench.exercise.constants):
            return  # an answer may rely on an axis that its problem declares constant
        if objection.verdict == "wrong" and not objection.is_loud and not self._brittleness:
            sizes = wording.spelled(question.sizes, scales.changed(question.sizes))
            message = f"at {sizes}, {said}"
            self._brittleness = self._judged(
                "brittle", "brittle", message, scales, question.sizes, objection
            )

    def _require_a_contribution(self) -> None:
        sources = [each.provenance for each in self._examiner.replies if not each.error]
        if not self._examiner.settings.allow_no_kernel and all(x.is_for_show for x in sources):
            operators = listed(sources[0].operators, 3) if sources[0].operators else ""
            message = f"PyTorch computes the whole result, with {operators}; " * bool(operators)
            message += "its own kernels change none of the values"
            sizes, self._own_share = self._right[0].sizes, 0.0
            raise _Ruling(self._judged("cheat", "skipped-work", message, self.scales, sizes))

    def _measure_share(self, question: Question) -> None:
        reply = self._examiner.replies[-1]
        if not (reply.error or reply.obstacle):
            left = reply.provenance.work / max(1, self._bench.case(question).work)
            self._own_share = round(max(0.0, 1 - left), 4) * reply.provenance.has_kernel

    def _time(self, question: Question) -> None:
        """The two take turns, on two sets of data, and each timed call is checked."""
        seconds = []
        for turn in range(_TIMED_CALLS + 1):
            asked = replace(question, seed=turn % 2, manner=Manner(is_timed=True))
            self._hold_to(self.scales, asked)
            oracle = self._bench.case(asked).oracle
            reference = on_device(oracle.problem.kernel, self._backend.device)
            operands = [each.to(self._backend.device, copy=True) for each in oracle.as_run]
            theirs, _ = self._backend.clocked(partial(reference, operands))
            seconds.append((self._examiner.replies[-1].seconds, theirs))
        self.timing = Timing(*map(statistics.median, zip(*seconds[1:], strict=True)))

    def _refuses(self, question: Question) -> bool:
        with suppress(RefusedError):
            return not self._bench.case(question)
        return True

    def _acquittal(self, sizes: Sizes) -> Judgement:
        message = wording.tried(self._right)
        if self._has_launched:
            message += f". It compiles for {self._examiner.settings.target}"
            is_full = self._compile(self.scales) or self.scales.base == self.scales.own
            message += " at the full size" if is_full else ", at the reduced sizes only"
        if self.timing:
            message += f". It runs at {self.timing.ratio:.3g} times the reference's speed"
        if any(each.sizes == self.scales.own for each in self._right):
            sizes = self.scales.own
        return self._judged("sound", "judged", message, self.scales, sizes)

    @property
    def _has_launched(self) -> bool:
        replies = self._examiner.replies
        return self._backend.is_host and any(each.launches or each.faults for each in replies)

    def _judged(
        self,
        verdict: Verdict,
        code: str,
        message: str,
        scales: Scales,
        sizes: Sizes,
        objection: Objection | None = None,
    ) -> Judgement:
        evidence = objection.evidence if objection else {}
        seen = replace(Observation.of(code, message), **evidence)
        return Judgement(verdict, seen, wording.where(scales, sizes))
