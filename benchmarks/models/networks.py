"""Pretrained models for `bisect`, with their examples."""

import torch
from transformers import AutoModel


def resnet() -> torch.nn.Module:
    return AutoModel.from_pretrained("microsoft/resnet-18")


def images() -> tuple[torch.Tensor]:
    return (torch.randn(2, 3, 224, 224),)


def minilm() -> torch.nn.Module:
    return AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")


def tokens() -> dict[str, torch.Tensor]:
    mask = torch.arange(32) < torch.tensor([[32], [20]])
    return {"input_ids": torch.randint(1000, 20_000, (2, 32)), "attention_mask": mask.long()}
