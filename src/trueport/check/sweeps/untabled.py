"""Parts of torch that models use, and that its tables leave out."""

from collections.abc import Callable
from typing import Any

import torch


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


UNTABLED: dict[str, Callable[[torch.dtype], Any]] = {
    "amp": _loss_scaling,
    "sobol_engine": _sobol,
    "batch_norm_update_stats": _running_statistics,
    "fused_moving_avg_obs": _observer,
    "random": _random,
    "recurrent": _recurrent,
    "embedding_renorm": _renormed_embedding,
}
