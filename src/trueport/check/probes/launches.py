"""In the emulator: Triton's launches compile, and are right whatever a GPU is free to choose."""

from collections.abc import Iterator
from dataclasses import replace

from trueport.backends.triton import Schedule, Triton
from trueport.check.trial.call import Call
from trueport.check.trial.compare import Discrepancy
from trueport.check.trial.trial import LOGGED, Trial
from trueport.errors import describe
from trueport.report.text import counted
from trueport.tensors.host import same_bytes

_FEW = 3  # other configurations for one input among many, and places in a message


def examine(trial: Trial) -> None:
    if not isinstance(trial.backend, Triton):
        return
    is_at_fault(trial, first := trial.first)
    if not trial.is_varied:
        message = "the kernel launches nothing of Triton's, and ran as on the CPU"
        if first.launches:
            tuned = f", in {counted(count := first.log.configurations, 'configuration')}"
            message = (
                "with no GPU, Triton's launches ran in the emulator, in both orders of their "
                f"programs{tuned * (count > 1)}, and were compiled for {trial.backend.target}"
            )
        trial.report("emulated", message)


def is_stopped(trial: Trial, call: Call, when: str = "") -> bool:
    """Whether a fault in the log has ended the call, or would have on a GPU. It is reported."""
    for fault in call.log.faults:
        if fault.kind == "does-not-compile":
            trial.report(fault.kind, f"{when}{fault.message}", cause=LOGGED)
            return True
    return bool(call.error and call.log.faults)


def is_at_fault(trial: Trial, usual: Call, when: str = "") -> bool:
    """Repeats the call under other schedules. True if they explain wrong outputs, or show any."""
    if not usual.launches:
        return False
    is_right = trial.is_right(usual)
    if not is_right and any(each.kind != "does-not-compile" for each in usual.log.faults):
        return True
    for schedule in _schedules(trial, usual):
        other = _repeat(trial, usual, schedule, when)
        if other.log.obstacles:
            trial.is_incomplete = True
            trial.report("unsupported", f"{when}{other.log.obstacles[0]}", cause="kernel")
        elif other.error and not trial.is_varied:  # of another input, that is a refusal
            if not is_stopped(trial, other, when):
                message = f"{when}{_words(other, usual)}, raised {describe(other.error)}"
                trial.report("crash", message, cause="schedule")
        elif not other.error and _matters(trial, usual, other, is_right):
            wrong, right = (other, usual) if is_right else (usual, other)
            if not wrong.log.faults and (found := trial.compare(wrong)):
                _blame(trial, wrong, right, found, when)
            return True
    return False


def _matters(trial: Trial, usual: Call, other: Call, is_right: bool) -> bool:
    """Whether the other schedule changes the verdict. Each poison may be wrong in its own way."""
    if not _differ(usual, other):
        return False
    if trial.is_right(other) != is_right:
        return True
    is_poisoned = other.setup.schedule.poison and not is_right
    return bool(is_poisoned) and not _differ(usual, trial.call(usual.oracle, usual.setup))


def _schedules(trial: Trial, usual: Call) -> Iterator[Schedule]:
    assert isinstance(trial.backend, Triton)
    # To compile takes seconds. The autotuner needs but one configuration that fits, and a refusal
    # of another input would be no fault.
    target = None if trial.is_varied else trial.backend.target
    if target or any(each.undefined for each in usual.launches):
        yield Schedule(poison=1, target=target)
    count = usual.log.configurations
    step = -(-(count - 1) // _FEW) if trial.is_varied else 1
    for configuration in reversed(range(count - 1, 0, -max(step, 1))):
        yield Schedule(configuration=configuration)
    if any(each.grid != (1, 1, 1) for each in usual.launches) and not trial.is_brief:
        yield Schedule(backwards=True)


def _repeat(trial: Trial, usual: Call, schedule: Schedule, when: str) -> Call:
    words = f"with the autotuner's configuration {schedule.configuration + 1}"
    words = f"{when}{words * bool(schedule.configuration)}".removesuffix(", ")
    return trial.call(usual.oracle, replace(usual.setup, schedule=schedule), words)


def _differ(first: Call, second: Call) -> bool:
    return first.outputs.keys() != second.outputs.keys() or not all(
        same_bytes(each, second.outputs[key]) for key, each in first.outputs.items()
    )


def _blame(trial: Trial, wrong: Call, right: Call, found: Discrepancy, when: str) -> None:
    code, cause = "wrong-values", "configuration"
    message = f"{_words(wrong, right)}, {found.message}; right {_words(right, wrong)}"
    if wrong.setup.schedule.poison != right.setup.schedule.poison:
        cause = "masked lanes"
        message = f"the outcome depends on {_lanes(trial, wrong)}: {found.message}"
    elif wrong.setup.schedule.backwards != right.setup.schedule.backwards:
        code, cause = "race", "order"
    if not wrong.oracle.problem.is_gradient:
        trial.is_explained = True
    elif code == "wrong-values":
        code = "wrong-gradient"
    trial.report(code, f"{when}{message}", found, cause)


def _lanes(trial: Trial, call: Call) -> str:
    # A backward pass comes after the launches of a forward pass that was right.
    launches = call.launches[len(trial.first.launches) * call.oracle.problem.is_gradient :]
    places = list({place: None for each in launches for place in each.undefined})
    where = f" at {' or '.join(places[:_FEW])}{' or later' * (len(places) > _FEW)}"
    return f"what masked lanes hold after a load with no `other`{where * bool(places)}"


def _words(call: Call, other: Call) -> str:
    """What sets the call's schedule apart from the other's."""
    own, others = call.setup.schedule, other.setup.schedule
    if own.backwards != others.backwards:
        return f"with the programs in {'descending' if own.backwards else 'ascending'} order"
    if own.poison != others.poison:
        return "with other values in masked lanes"
    chosen = {each.configuration: None for each in call.launches if each.configurations > 1}
    return f"with the autotuner's configuration {'; '.join(chosen) or own.configuration + 1}"
