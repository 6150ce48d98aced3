"""A kernel, a reference and the arguments that a test already has."""

from trueport.check.binding import BindingError
from trueport.check.messages import Done, Task
from trueport.check.problem import make_problem
from trueport.check.reference.answer import RefusedError
from trueport.check.workers.worker import Worker
from trueport.errors import describe
from trueport.tensors.arguments import Arguments
from trueport.torch_private import operator_behind


def examine(task: Task, worker: Worker) -> Done:
    kernel, reference, args, kwargs = task.item
    arguments = Arguments.of(args, kwargs)
    try:
        problem = make_problem(operator_behind(kernel), operator_behind(reference), arguments)
    except BindingError:
        raise
    except Exception as error:  # the reference was asked for the shape of the kernel's `out`
        raise RefusedError(describe(error)) from None
    return worker.examine(task, problem)
