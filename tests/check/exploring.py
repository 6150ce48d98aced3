"""What the tests of a search share."""

import torch

from trueport.testing import explore

# Its first call imports much, which each worker that tries a script would do again.
torch.testing.assert_close(torch.ones(1), torch.ones(1))


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def double(x):
    return x * 2


def drops_the_tail(x):
    if x.dim() != 2:
        raise ValueError("only matrices")
    return x * 2 * (torch.arange(x.shape[1]) < x.shape[1] // 4 * 4)


def search(kernel, reference, *args, **options):
    options = {"budget": 20, "keep": None, "raise_exception": False} | options
    return explore(kernel, reference, args, **options)


def errors(report):
    return [each for each in report.findings if each.severity == "error"]


def the_error(report):
    (error,) = errors(report)
    return error


def coverage(report):
    (note,) = [each for each in report.findings if each.code == "explored"]
    return note.message
