"""Tensors with no data, as compilers and exporters use them to infer shapes, dtypes and strides."""

from trueport.backends.base import Backend


class Meta(Backend):
    def synchronize(self) -> None:
        """Nothing is computed, so there is nothing to wait for."""


def open_backend(option: str) -> Backend:
    return Meta("meta")
