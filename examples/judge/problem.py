"""A problem in KernelBench's form. Its input takes 2 GiB."""

import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.logsumexp(x, dim=1)


rows = 4096
width = 131072


def get_inputs():
    return [torch.rand(rows, width)]


def get_init_inputs():
    return []
