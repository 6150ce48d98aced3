"""The problem of an operator's call: the operator is held against its own run on dense tensors."""

from trueport.backends.base import Backend
from trueport.check.messages import Done, Task
from trueport.check.problem import OfTensors, Problem, make_problem
from trueport.check.reference.answer import lacks_support
from trueport.check.sources.calls.call import OperatorCall
from trueport.check.sources.calls.screening import screen
from trueport.check.sources.case import budget
from trueport.check.workers.worker import Worker
from trueport.errors import tolerating
from trueport.tensors.arguments import Arguments, slots_in
from trueport.tensors.host import HOST, Function, generator
from trueport.torch_private import out_arguments, runs_on_host


def examine(task: Task, worker: Worker) -> Done:
    call, its_device = task.item
    sizes = [(each.numel(), each.dtype) for each in call.tensors]
    if excess := budget.excess_of(sizes, worker.settings.max_memory):
        return worker.skip(excess, code="over-budget")
    # If the program's own call raises, the program will say so itself.
    is_its_own = worker.settings.backend == its_device
    return worker.examine(
        task,
        problem_of(call, worker),
        is_out_of_scope=(lambda error: True) if is_its_own else lacks_support,
    )


def problem_of(call: OperatorCall, worker: Worker, functional: Function | None = None) -> Problem:
    """The reference runs on the host if it can. It is the `functional` form, if there is one."""
    operator, seed = call.operator, worker.settings.seed
    home = HOST if runs_on_host(operator) else worker.backend.device
    is_stock = operator.namespace == "aten"
    outs = (call.values.get(name) for name in out_arguments(operator))
    destinations = {slot for each in outs for slot in slots_in(each)}
    if not (is_stock or functional):  # a library seldom marks its destinations as `out=`
        with tolerating("the operator's destinations"):
            destinations |= screen(call, Backend(home)).destinations
    return make_problem(
        operator,
        OfTensors(functional) if functional else operator,
        Arguments(
            [*call.values.items()], call.tensors, call.geometries, seed=seed, on_host=call.on_host
        ),
        operator,
        destinations=destinations,
        trusts_reference=is_stock,
        reference_device=home,
        seed=int(generator(seed).integers(2**31)),
    )
