"""A kernel, a reference and the arguments that a test already has."""

from trueport.check.messages import Done, Task
from trueport.check.problem import make_problem
from trueport.check.workers.worker import Worker
from trueport.tensors.arguments import Arguments
from trueport.torch_private import operator_behind


def examine(task: Task, worker: Worker) -> Done:
    kernel, reference, args, kwargs = task.item
    arguments = Arguments.of(args, kwargs)
    problem = make_problem(operator_behind(kernel), operator_behind(reference), arguments)
    return worker.examine(task, problem)
