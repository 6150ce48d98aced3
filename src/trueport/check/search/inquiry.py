"""What becomes of a failing input: it is confirmed afresh, explained, and joined to its cause."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from trueport.check.codes import severity_of
from trueport.check.messages import OUTSIDE_THE_KERNEL, Observation
from trueport.check.search import wording
from trueport.check.search.kept import Kept
from trueport.check.search.maps import map_sizes
from trueport.check.search.plan import Plan
from trueport.check.search.reduction import Condition, Reduction
from trueport.check.search.sequences import find_relapse
from trueport.check.search.space import REDRAWN, THOROUGH, Variation
from trueport.check.search.tester import NUMERICAL, WRONG_OUTPUT, Result, Tester, symptom_of
from trueport.errors import InputError, describe
from trueport.report.pictures import ErrorMap

_PATIENCE = 4  # times as long, before a slow call counts as a hang
_MOST_FAILURES = 24  # each takes a process, and many calls
_MOST_MENTIONS = 2
_REDRAWS = 4
_BY_WAY = {"aliases": "wrong-when-aliased", "layouts": "layout-dependent", "offsets": WRONG_OUTPUT}
# If the example has one of these, other inputs have no first call to build on.
_EVERYWHERE = {WRONG_OUTPUT, "wrong-metadata", "stateful", "crash", "timeout", "does-not-compile"}
_NOT_FINITE = {"nan", "inf", "-inf"}


@dataclass
class _Fault:
    """One cause. With no calls, it is the example's own."""

    observation: Observation
    seen_as: str  # the code under which a worker reports it
    calls: tuple[Variation, ...] = ()
    conditions: list[Condition] = field(default_factory=list)

    @property
    def roots(self) -> set[str]:
        return {root for each in self.conditions for root in each.roots}

    def is_cause_of(self, condition: Condition, failure: Result) -> bool:
        error, every = self.observation, [*self.conditions, condition]
        if error.severity != "error" or not self.conditions:
            return False
        is_named = condition.symptom not in (*NUMERICAL, "crash", "wrong-metadata")
        overflows = any({error.actual, each.actual} <= _NOT_FINITE for each in failure.errors)
        # A factor or a bound among the scalars moves the range of values that goes wrong.
        is_range = "values" in self.roots | condition.roots and all(map(_is_about_range, every))
        is_alike = overflows or is_range or (is_named and error.code == condition.symptom)
        return is_alike or bool(self.roots & condition.roots)


class Inquiry:
    def __init__(self, tester: Tester, plan: Plan) -> None:
        self.plan, self._tester, self._space = plan, tester, plan.space
        self._faults: list[_Fault] = []
        self._failures = 0
        self.is_over = False  # other inputs could show nothing more

    def begin_with(self, errors: Sequence[Observation], may_vary: bool) -> None:
        """Takes the example's own errors."""
        tester, home = self._tester, self.plan.home
        for error in errors:
            symptom = symptom_of(error)
            # An error of precision has no condition, and is plainest where there is most data.
            is_new = symptom not in ("timeout", "stateful", *tester.ignored)
            is_new &= may_vary and "--precision" not in error.message
            tries = map(tester.afresh, [home, home.with_changes([THOROUGH])] * is_new)
            if again := next((each for each in tries if each.error_with(symptom)), None):
                self._explain(again, symptom, is_the_example=True)
            else:
                self._faults.append(_Fault(error, error.code))
            tester.ignored.add(symptom)
        self.is_over = bool(tester.ignored & _EVERYWHERE)

    def is_open(self, variation: Variation) -> bool:
        """Whether a failure there would be news."""
        variation, ignored = self._space.settled(variation), self._tester.ignored
        if "layout-dependent" in ignored and "layouts" in variation.ways:
            return False
        conditions = (each for fault in self._faults for each in fault.conditions)
        return not any(each.covers(variation) for each in conditions if each.symptom not in ignored)

    def examine(self, variation: Variation) -> Result:
        """For an input that fails, the result is what a fresh process makes of it."""
        tester, history, usual = self._tester, self._tester.history, self._tester.seconds
        first = tester.run(variation)
        if not first.errors or not self.is_open(variation.with_changes(first.implied)):
            return first
        symptom = symptom_of(first.errors[0])
        tester.seconds *= _PATIENCE
        again = tester.afresh(variation)
        if symptom != "timeout" or again.errors:  # or else the kernel is merely slow
            tester.seconds = usual
        if again.errors:
            self._explain(again, symptom_of(again.errors[0]))
        elif again.verdict == "passed" and symptom != "timeout":
            self._explain_state(first, symptom, history)
        self._failures += 1
        self.is_over |= self._failures >= _MOST_FAILURES or bool(again.error_with("timeout"))
        return again

    def observations(self, kept: Kept | None, is_whole: bool) -> list[Observation]:
        """Unless the search was whole, the failures that were kept before stay."""
        # A fault mostly shows on doubtful inputs too.
        sure = [each for each in self._faults if each.observation.severity == "error"]
        faults = sure or self._faults
        found = [replace(each.observation, message=_with_mentions(each)) for each in faults]
        try:
            if kept and is_whole:
                kept.write([each.calls for each in faults if each.calls])
            for at, fault in enumerate(faults if kept else ()):
                if kept and (script := self._tester.script(fault.calls, fault.seen_as)):
                    saved = kept.save(script, f"{found[at].code} {found[at].cause}")
                    found[at] = replace(found[at], saved=saved)
        except (OSError, InputError) as error:
            found.append(Observation.of("not-kept", f"failures were not kept: {describe(error)}"))
        return found

    def _explain(self, failure: Result, symptom: str, is_the_example: bool = False) -> None:
        reduction = Reduction(self._tester, self.plan, failure, symptom)
        condition = reduction.condition()
        if known := [each for each in self._faults if each.is_cause_of(condition, failure)]:
            known[0].conditions.append(condition)
            return
        # The reduction was hasty, and has had one process for all its calls.
        confirmed = map(self._tester.afresh, (reduction.smallest(condition), condition.witness))
        result = next((each for each in confirmed if each.error_with(symptom)), failure)
        error = result.error_with(symptom)
        assert error
        doubt = "" if is_the_example else self._doubt(condition, failure, result, error)
        code = error.code
        if doubt:
            code = "doubtful-input"
        elif symptom in (WRONG_OUTPUT, "stateful"):
            code = next((_BY_WAY[each] for each in result.variation.ways if each in _BY_WAY), code)
        # The variants of a code go by its cause.
        cause = error.cause if is_the_example or symptom in ("crash", "timeout") else ""
        tried = reduction.alike()
        verdicts = ((each.variation.sizes, _verdict(each, symptom)) for each in tried)
        observation = replace(
            error,
            code=code,
            severity=severity_of(code, cause),
            message=wording.explained(condition, error.message) + (doubt and f"; but {doubt}"),
            cause=cause or ", ".join(sorted(condition.roots)) * (not is_the_example),
            where=result.summary,
            error_map=_roomiest_map(condition, result, tried),
            size_map=map_sizes(self._space, verdicts, condition.rule.dimensions),
        )
        fault = _Fault(observation, error.code, (result.variation,), [condition])
        if twins := [each for each in self._faults if each.observation.key == observation.key]:
            twins[0].conditions.append(condition)
        else:
            self._faults.append(fault)

    def _doubt(
        self, condition: Condition, failure: Result, smallest: Result, error: Observation
    ) -> str:
        """Why it may be no fault."""
        learned = self._tester.learned
        # A tensor that is too small for the others is the usual way to break an unchecked rule.
        is_overread, clauses = error.code == "out-of-bounds-read", condition.rule.clauses
        is_small = any(each.most or (is_overread and each.only is not None) for each in clauses)
        is_odd = is_small or error.cause == OUTSIDE_THE_KERNEL
        if learned.has_hidden_rules or (learned.is_own_reference and is_odd):
            return "the kernel is its own reference, so nothing shows that the input is legal"
        if doubt := condition.doubt() or smallest.doubt(error):
            return doubt
        is_accident = condition.symptom in NUMERICAL and self._is_accident(
            condition.symptom, failure.variation, smallest.variation
        )
        return "it did not happen with other data" * is_accident

    def _is_accident(self, symptom: str, *failures: Variation) -> bool:
        """A tie or a cancellation comes with one draw of the data, and a fault with others too."""
        for failure in dict.fromkeys(each.with_changes([REDRAWN]) for each in failures):
            verdicts = set()
            for more in range(1, _REDRAWS + 1):
                result = self._tester.run(replace(failure, seed=failure.seed + more))
                if result.error_with(symptom):
                    return False
                verdicts.add(result.verdict)
            if "passed" in verdicts:  # or else nothing was shown, as when a busy machine times out
                break
        return True

    def _explain_state(self, failure: Result, symptom: str, history: Sequence[Variation]) -> None:
        learned = self._tester.learned
        # An earlier input may have broken a rule that nothing checks, and spoilt the heap.
        if learned.has_hidden_rules or (learned.is_own_reference and symptom == "crash"):
            return
        relapse = find_relapse(self._tester, failure, symptom, history, self.plan.home.sizes)
        if relapse and (error := relapse.result.error_with(symptom)):
            after = wording.after(relapse, self._space)
            observation = replace(
                error,
                code="crash" if symptom == "crash" else "stateful",
                message=f"right in a fresh process, but wrong {after}: {error.message}",
                cause="inherited",
                where=relapse.result.summary,
            )
            calls = *relapse.earlier, relapse.result.variation
            self._faults.append(_Fault(observation, error.code, calls))
            self.is_over = True  # every later input would meet what the earlier ones have left
        elif error := failure.error_with(symptom):
            message = f"once, {error.message}; but it did not happen again, as in a race"
            once = replace(Observation.of("doubtful-input", message, "once"), where=failure.summary)
            self._faults.append(_Fault(once, error.code, (failure.variation,)))


def _verdict(result: Result, symptom: str) -> str:
    """Another fault, or an error that is too weak to convict, says nothing of this one."""
    if result.error_with(symptom):
        return "failed"
    return "" if result.verdict == "failed" or result.is_suspicious else result.verdict


def _roomiest_map(condition: Condition, shown: Result, tried: Sequence[Result]) -> ErrorMap | None:
    """The smallest input may leave one element to draw, so the nearest to the example is taken."""
    for each in (*(each for each in tried if each.variation == condition.witness), shown):
        if (error := each.error_with(condition.symptom)) and error.error_map:
            is_own = each.variation == shown.variation
            return replace(error.error_map, where=None if is_own else each.summary)
    return None


def _is_about_range(condition: Condition) -> bool:
    changes = [each.wrong[0] for each in condition.settings]
    numbers = (each.way == "scalars" and type(each.value) in (int, float) for each in changes)
    return "values" in condition.roots or (all(numbers) if changes else condition.needs_luck)


def _with_mentions(fault: _Fault) -> str:
    sure = [
        each for each in fault.conditions[1:] if not each.doubt() and len(each.rule.clauses) < 3
    ]
    clauses = dict.fromkeys(map(wording.when, [*fault.conditions[:1], *sure]))
    others = list(filter(None, list(clauses)[1:]))[:_MOST_MENTIONS]
    return fault.observation.message + f". Also when {', and when '.join(others)}" * bool(others)
