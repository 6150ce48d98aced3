"""Valid calls of ATen, from the tables that PyTorch tests itself with."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import Any

import torch

from trueport.check.sources.sweep.samples import Origin
from trueport.errors import InputError, describe, tolerating
from trueport.tensors.host import flatten
from trueport.torch_private import testing_tables

Exercise = Callable[[], Any]
Entry = Callable[[Sequence[torch.dtype]], Iterator[Exercise]]

_MOST_SAMPLES = 48  # of one entry in one dtype; a few have thousands
_MOST_OF_AN_ALIAS = 4
_USUAL_DTYPES = torch.float32, torch.int64, torch.complex64, torch.bool


@cache
def entries() -> dict[str, Entry]:
    """Each takes the dtypes that the user chose, if any, and yields functions that make calls."""
    try:
        operators, optimizers = testing_tables()
    except ImportError as error:
        message = f"PyTorch's tables cannot be imported: {describe(error)}"
        raise InputError(f"{message}; install trueport with the extra [torch]") from None
    found: dict[str, Entry] = {}
    for info in operators:
        variant = f" ({info.variant_test_name})" if info.variant_test_name else ""
        found[info.name + variant] = partial(_operator, info)
    found |= {info.optim_cls.__name__: partial(_optimizer, info) for info in optimizers}
    return found | {name: partial(_untabled, each) for name, each in _UNTABLED.items()}


def has_another_entry(origin: Origin, operator: str) -> bool:
    return origin.kind == "table" and not origin.is_named_after(operator) and _has_entry(operator)


@cache
def _has_entry(operator: str) -> bool:
    return any(Origin("table", name).is_named_after(operator) for name in entries())


def _operator(info: Any, wanted: Sequence[torch.dtype]) -> Iterator[Exercise]:
    supported = info.supported_dtypes("cpu")
    dtypes = [each for each in wanted or _USUAL_DTYPES if each in supported]
    for dtype in dtypes if wanted else dtypes[:1]:
        has_gradient = info.supports_autograd and dtype.is_floating_point
        more = {"num_input_tensors": [3]} if info.name.startswith("_foreach") else {}
        # `sample_inputs` gives the same, after a slow search of the stack for a running test.
        samples = info.sample_inputs_func(info, "cpu", dtype, has_gradient, **more)
        with tolerating("further samples"):  # some samples need SciPy, or a GPU
            for number, sample in enumerate(islice(samples, _MOST_SAMPLES)):
                call = partial(info, sample.input, *sample.args, **sample.kwargs)
                yield partial(_with_backward, call)
                yield torch.inference_mode()(call)  # which leaves composite operators whole
                for alias in info.aliases if number < _MOST_OF_AN_ALIAS else ():
                    yield torch.inference_mode()(partial(alias.op, *call.args, **call.keywords))


def _with_backward(call: Exercise) -> None:
    ends = [each for each in flatten(call()) if each.requires_grad]
    torch.autograd.backward(ends, [torch.randn_like(each) for each in ends])


def _optimizer(info: Any, wanted: Sequence[torch.dtype]) -> Iterator[Exercise]:
    def steps(dtype: torch.dtype, options: dict[str, Any]) -> None:
        parameters = [torch.randn(shape, dtype=dtype) for shape in ((5, 7), (3, 4, 9))]
        optimizer = info.optim_cls(parameters, **options)
        for _ in range(2):  # the first step makes the state
            for parameter in parameters:
                parameter.grad = torch.randn_like(parameter)
            optimizer.step()

    for dtype in _floats(wanted):
        for way in sorted({"foreach", "fused"} & set(info.supported_impls)):
            for inputs in info.optim_inputs_func(device="cpu"):
                yield partial(steps, dtype, inputs.kwargs | {way: True})


def _untabled(
    exercise: Callable[[torch.dtype], Any], wanted: Sequence[torch.dtype]
) -> Iterator[Exercise]:
    for dtype in _floats(wanted):
        yield partial(exercise, dtype)
        yield torch.inference_mode()(partial(exercise, dtype))


def _floats(wanted: Sequence[torch.dtype]) -> list[torch.dtype]:
    return [each for each in wanted or _USUAL_DTYPES[:1] if each.is_floating_point]


# Parts of torch that models use, and that its tables leave out.


def _loss_scaling(dtype: torch.dtype) -> None:
    weight = torch.randn(5, 7, dtype=dtype, requires_grad=True)
    optimizer = torch.optim.SGD([weight], lr=0.1)
    scaler = torch.amp.GradScaler("cpu", growth_interval=2)
    for factor in (1.0, 1.0, torch.inf):
        optimizer.zero_grad()
        scaler.scale((weight * factor).square().sum()).backward()
        scaler.step(optimizer)
        scaler.update()


def _sobol(dtype: torch.dtype) -> None:
    engine = torch.quasirandom.SobolEngine(5, scramble=True, seed=0)
    engine.draw(3, dtype=dtype)
    engine.fast_forward(4).draw(3, dtype=dtype)


def _running_statistics(dtype: torch.dtype) -> None:
    mean, variance = torch.rand(2, 3, dtype=dtype)
    torch.batch_norm_update_stats(torch.randn(4, 3, 5, dtype=dtype), mean, variance, 0.1)


def _observer(dtype: torch.dtype) -> None:
    low, high, scale = torch.tensor([[-1.0], [1.0], [0.1]])
    on, zero_point = torch.ones(1, dtype=torch.int64), torch.zeros(1, dtype=torch.int32)
    torch.fused_moving_avg_obs_fake_quant(
        torch.randn(5, 7, dtype=dtype), on, on, low, high, scale, zero_point, 0.1, 0, 255, 0
    )


def _renormed_embedding(dtype: torch.dtype) -> None:
    torch.embedding_renorm_(
        torch.randn(5, 7, dtype=dtype), torch.tensor([[0, 3], [4, 1]]), 1.0, 2.0
    )


def _random(dtype: torch.dtype) -> None:
    rates = torch.rand_like(torch.ones(9, 13, dtype=dtype))
    torch.rand(9, 13, dtype=dtype)
    torch.randperm(50).random_(9)
    torch.poisson(rates * 5)
    torch.native_dropout(rates, 0.5, True)


def _recurrent(dtype: torch.dtype) -> None:
    for kind in (torch.nn.LSTM, torch.nn.GRU, torch.nn.RNN):
        outputs, _ = kind(5, 7, dtype=dtype)(torch.randn(4, 3, 5, dtype=dtype))
        if outputs.requires_grad:
            outputs.square().sum().backward()


_UNTABLED: dict[str, Callable[[torch.dtype], Any]] = {
    "amp": _loss_scaling,
    "sobol_engine": _sobol,
    "batch_norm_update_stats": _running_statistics,
    "fused_moving_avg_obs": _observer,
    "random": _random,
    "recurrent": _recurrent,
    "embedding_renorm": _renormed_embedding,
}
