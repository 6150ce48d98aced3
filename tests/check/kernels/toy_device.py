"""A torch device named `toy`, over host memory. Its `zero_` ignores strides, and it has no `sin`.

Loading this changes the process for good, so only workers do.
"""

import ctypes

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("toy")
aten, TOY = torch.ops.aten, torch.device("toy", 0)
HOST_KERNELS = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
blocks = []  # never freed


def placed(memory, like):
    """A tensor on the device with the geometry of `like`, in `memory`."""
    tensor = torch._C._acc.create_empty_tensor([0], like.dtype)
    geometry = like.storage_offset(), like.shape, like.stride()
    return aten.set_.source_Storage_storage_offset.redispatch(
        HOST_KERNELS, tensor, memory, *geometry
    )


def to_device(tensor):
    if not torch.is_tensor(tensor):
        return tensor
    blocks.append(host := tensor.untyped_storage())
    memory = torch._C._construct_storage_from_data_pointer(host.data_ptr(), TOY, host.nbytes())
    return placed(memory, tensor)


def to_host(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not torch.is_tensor(value) or value.is_cpu:
        return value
    memory = value.untyped_storage()
    host = torch._C._construct_storage_from_data_pointer(
        memory.data_ptr(), torch.device("cpu"), memory.nbytes()
    )
    geometry = value.storage_offset(), value.shape, value.stride()
    return torch.empty(0, dtype=value.dtype, device="cpu").set_(host, *geometry)


def on_the_host(operator, *args, **kwargs):
    if operator.name().startswith("aten::sin"):
        raise NotImplementedError("the toy device has no sin")
    if (out := kwargs.get("out")) is not None and not out.numel():  # it is to be resized
        fresh = torch.empty(0, dtype=out.dtype, device="cpu")
        out.data = to_device(operator(*tree_map(to_host, args), **kwargs | {"out": fresh}))
        return out
    host_args, host_kwargs = tree_map(to_host, (args, kwargs))
    pairs = zip(tree_leaves((host_args, host_kwargs)), tree_leaves((args, kwargs)), strict=True)
    originals = {id(host): original for host, original in pairs}
    result = operator(*host_args, **host_kwargs)
    return tree_map(
        lambda each: originals[id(each)] if id(each) in originals else to_device(each), result
    )


def copy(source, destination, non_blocking=False):
    to_host(destination).copy_(to_host(source))
    return destination


def zero_(tensor):
    ctypes.memset(tensor.data_ptr(), 0, tensor.nbytes)
    return tensor


def by_geometry_alone(operator):
    return lambda *args: operator.redispatch(HOST_KERNELS, *args)


others, library = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
others.fallback(on_the_host, "PrivateUse1")
library.impl("_copy_from", copy, "PrivateUse1")
library.impl("zero_", zero_, "PrivateUse1")
for view in (
    aten.as_strided.default,
    aten.view.default,
    aten._reshape_alias.default,
    aten.set_.source_Storage_storage_offset,
):
    library.impl(view, by_geometry_alone(view), "PrivateUse1")
