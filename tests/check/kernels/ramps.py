"""The smallest source: a task's item is a length."""

import torch

from trueport.check.problem import make_problem
from trueport.tensors.arguments import Arguments


def drops_its_tail(x):
    return x * (torch.arange(len(x)) < len(x) // 8 * 8)


def examine(task, worker):
    arguments = Arguments.of([torch.arange(1.0, task.item + 1)])
    return worker.examine(task, make_problem(drops_its_tail, torch.clone, arguments))
