"""Two softmax kernels that work on blocks of 64 columns, as a GPU kernel would."""

import torch

BLOCK = 64


def sound(x, dim):
    return _softmax(x, dim, blocks=-(-x.shape[dim] // BLOCK))


def faulty(x, dim):
    """Rounds the number of blocks down, so the end of a row is never written."""
    return _softmax(x, dim, blocks=x.shape[dim] // BLOCK)


def _softmax(x, dim, blocks):
    rows = x.movedim(dim, -1).float()
    top = rows.amax(-1, keepdim=True)
    total = sum((block - top).exp().sum(-1, keepdim=True) for block in rows.split(BLOCK, -1))
    result = torch.empty(rows.shape, dtype=x.dtype, device=x.device)
    for start in range(0, blocks * BLOCK, BLOCK):
        columns = slice(start, start + BLOCK)
        result[..., columns] = (rows[..., columns] - top).exp() / total
    return result.movedim(-1, dim)
