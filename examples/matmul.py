"""A matrix product in tiles of 16 along K, as a GPU kernel would make it."""

import torch

TILE = 16


def example():
    return torch.randn(32, 64), torch.randn(64, 48)


def sound(a, b):
    return _tiled(a, b, tiles=-(-a.shape[1] // TILE))


def faulty(a, b):
    """Rounds the number of tiles down. The example cannot show that."""
    return _tiled(a, b, tiles=a.shape[1] // TILE)


def _tiled(a, b, tiles):
    wide = torch.promote_types(a.dtype, torch.float32)
    total = a.new_zeros(len(a), b.shape[1], dtype=wide)
    for start in range(0, tiles * TILE, TILE):
        total += a[:, start : start + TILE].to(wide) @ b[start : start + TILE].to(wide)
    return total.to(a.dtype)
