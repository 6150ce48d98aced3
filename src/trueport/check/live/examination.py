"""Running the probes in this process."""

from collections.abc import Callable, Sequence

import torch

from trueport.backends.base import Backend
from trueport.check.messages import Done, Message, Observation, Stage, Subject, Task
from trueport.check.plan import Plan
from trueport.check.pool.scheduler import Outcome
from trueport.check.probes import choose_probes, meta, run_probes
from trueport.check.reference.answer import lacks_support
from trueport.check.standards import Standard
from trueport.check.trial.trial import Trial

Send = Callable[[Message], None]


def examine_plan(
    plan: Plan,
    backend: Backend,
    probes: Sequence[str] | None,
    send: Send,
    is_out_of_scope: Callable[[BaseException], bool] = lacks_support,
) -> Done:
    """Raises RefusedError if the reference does not take the inputs."""
    if backend.device == torch.device("meta"):
        return meta.examine(plan, plan.draw(0), send)
    trial = Trial(plan, backend, Standard(), choose_probes(probes, backend), send)
    trial.begin(plan.draw(0))
    return run_probes(trial, is_out_of_scope=is_out_of_scope)


def outcome_of(task: Task, subject: str, examine: Callable[[Send], Done]) -> Outcome:
    """What a worker's messages would add up to."""
    outcome = Outcome(task, [], subject=subject)

    def send(message: Message) -> None:
        if isinstance(message, Observation):
            outcome.observations.append(message)
        elif not isinstance(message, Stage | Subject | Done):
            outcome.yields.append(message)  # type: ignore[arg-type]

    done = examine(send)
    outcome.skipped, outcome.probes = done.skipped, done.probes
    return outcome
