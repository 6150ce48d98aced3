"""Refuses to build CUDA C++, which would fail late and obscurely. Plain C++ is still built."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from types import ModuleType
from typing import Any

import torch

from trueport.backends.pretence.disguise import disguised
from trueport.backends.pretence.state import refuse

_BUILDER = "torch.utils.cpp_extension"
_CUDA_SOURCE = re.compile(r"\.cuh?\b|#\s*include\s*[<\"][^>\"]*(cuda|cublas|cudnn)|__global__")

_undo = ExitStack()


def _host_only(build: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(build)
    def checked(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(build).bind_partial(*args, **kwargs).arguments
        sources = str([given.get("sources"), given.get("cpp_sources")])
        if given.get("cuda_sources") or given.get("with_cuda") or _CUDA_SOURCE.search(sources):
            refuse("CUDA C++ needs a GPU")
        return build(*args, **kwargs)

    return checked


def _guard(builder: ModuleType) -> None:
    stand_ins = {name: _host_only(getattr(builder, name)) for name in ("load", "load_inline")}
    _undo.enter_context(disguised(builder, stand_ins))


class _Watching(ModuleType):
    """The builder is slow to import. If it is, the import ends by setting it on its package."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if value is sys.modules.get(_BUILDER, self):
            _guard(value)


@contextmanager
def refusing_cuda_sources() -> Iterator[None]:
    with _undo:
        if builder := sys.modules.get(_BUILDER):
            _guard(builder)
        else:
            _undo.callback(setattr, torch.utils, "__class__", type(torch.utils))
            torch.utils.__class__ = _Watching
        yield
