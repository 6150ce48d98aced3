"""Every private torch name that trueport uses, so that a new torch breaks one file only."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import torch
from torch._ops import OpOverload as Overload
from torch._ops import OpOverloadPacket as Packet
from torch.utils import _device as default_device_module
from torch.utils._python_dispatch import TorchDispatchMode

__all__ = ["Overload", "Packet", "default_device_module"]

Schema: TypeAlias = torch._C.FunctionSchema

# A dispatch key that PyTorch itself never switches on, and that can be set for one thread.
_SPARE_KEY = "TESTING_ONLY_GenericMode"
_NO_COMPILER = "TORCHDYNAMO_DISABLE"


def schema_of(operator: Overload) -> Schema:
    return operator._schema


def out_arguments(operator: Overload) -> list[str]:
    return [each.name for each in schema_of(operator).arguments if each.is_out]


def version_of(tensor: torch.Tensor) -> int:
    return tensor._version


def operator_names() -> list[str]:
    """Every `namespace::name.overload` in the dispatcher, which leaves out TorchScript's own."""
    return torch._C._dispatch_get_all_op_names()


def is_dispatched(operator: Overload) -> bool:
    return torch._C._dispatch_has_kernel(operator.name())


def find_operator(qualified: str) -> Any:
    """The overload, or all overloads, of `namespace::name.overload`. None if there is none."""
    namespace, _, rest = qualified.partition("::")
    name, _, overload = rest.partition(".")
    if not (namespace.isidentifier() and name.isidentifier()):
        return None
    packet = getattr(getattr(torch.ops, namespace, None), name, None)
    if not isinstance(packet, Packet) or (overload and overload not in packet.overloads()):
        return None
    return getattr(packet, overload) if overload else packet


def overloads(operator: Any) -> list[Overload]:
    if isinstance(operator, Overload):
        return [operator]
    every = [getattr(operator, name) for name in operator.overloads()]
    return [overload for overload in every if is_dispatched(overload)]


def is_composite(operator: Overload) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(
        operator.name(), "CompositeImplicitAutograd"
    )


def runs_on_host(operator: Overload) -> bool:
    return torch._C._dispatch_has_computed_kernel_for_dispatch_key(operator.name(), "CPU")


def overload_for(packet: Packet, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return getattr(packet, torch._C._jit_resolve_packet(packet._qualified_op_name, *args, **kwargs))


def is_defined_by_torch(name: str) -> bool:
    if custom := torch._library.custom_ops.OPDEFS.get(name):
        return str(_function_of(custom).__module__).startswith("torch.")
    place = torch._C._dispatch_dump(name).partition("registered at ")[2].partition("\n")[0]
    return place.startswith(torch.__path__[0] + "/") and not place.startswith(
        torch.library.__file__
    )


def registering_files(operator: Overload) -> list[str]:
    """The Python files outside torch that define the operator or one of its kernels."""
    files = re.findall(r"registered at (.+\.py):\d+", torch._C._dispatch_dump(operator.name()))
    if custom := torch._library.custom_ops.OPDEFS.get(operator.name()):
        files.append(_function_of(custom).__code__.co_filename)
    ours = torch.__path__[0] + "/", str(Path(__file__).parent) + "/"
    return [each for each in dict.fromkeys(files) if not each.startswith(ours)]


def _function_of(custom: Any) -> Any:
    """`triton_op` puts a function of its own around the user's."""
    function = custom._init_fn
    if function.__module__ == "torch._library.triton":
        return inspect.getclosurevars(function).nonlocals["fn"]
    return function


def operator_behind(function: Any) -> Any:
    """The overload of what `torch.library.custom_op` returns. Anything else stays as it is."""
    is_custom = isinstance(function, torch._library.custom_ops.CustomOpDef)
    return function._opoverload if is_custom else function


def testing_tables() -> tuple[list[Any], list[Any]]:
    """PyTorch's own OpInfo and OptimizerInfo entries. They take seconds to import."""
    from torch.testing._internal import common_methods_invocations as tables
    from torch.testing._internal.common_optimizers import optim_db

    kinds = "unary", "binary", "pointwise", "reduce", "other"
    foreach = [each for kind in kinds for each in getattr(tables, f"foreach_{kind}_op_db")]
    return [*tables.op_db, *foreach], optim_db


def compiler_named(name: str) -> Any:
    from torch._dynamo.backends.registry import lookup_backend

    return lookup_backend(name)


def has_compiler() -> bool:
    """Whether it has been imported, as it is for any compiled function."""
    return "torch._dynamo" in sys.modules


def make_fake_cuda_guard() -> None:
    """Before a short-lived thread traces anything, in a build for CUDA with no GPU.

    Torch 2.11 keeps a stand-in for the GPU in the first thread that traces, and uses it after that
    thread has ended.
    """
    if torch.backends.cuda.is_built() and not torch.cuda.device_count():
        torch._C._ensureCUDADeviceGuardSet()


def uncompiled(model: Any) -> Any:
    """What `torch.compile` was given, if this is what it returned."""
    return getattr(model, "_orig_mod", None) or getattr(model, "_torchdynamo_orig_callable", model)


def cannot_be_traced(error: BaseException) -> bool:
    from torch._dynamo.exc import Unsupported, UserError

    return isinstance(error, Unsupported | UserError)


def latest_forward_step() -> int:
    """The number of the newest node that autograd has made in this thread."""
    return int(torch._C._autograd._get_sequence_nr()) - 1


def backward_step() -> int | None:
    """The number of the node whose backward is running."""
    node = torch._C._current_autograd_node()
    return None if node is None else node._sequence_nr()


def gradients_of(
    ends: Sequence[torch.Tensor], leaves: Sequence[torch.Tensor], upstreams: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    """As `torch.autograd.grad` gives them, which first takes a second to import SymPy."""
    found = torch.autograd.graph._engine_run_backward(
        tuple(ends), tuple(upstreams), False, False, tuple(leaves), True, accumulate_grad=False
    )
    pairs = zip(found, leaves, strict=True)
    return [torch.zeros_like(leaf) if each is None else each for each, leaf in pairs]


def has_custom_backward(node: torch.autograd.graph.Node) -> bool:
    """Whether somebody wrote it for a function of their own, in Python or in C++."""
    return isinstance(node, torch.autograd.function.BackwardCFunction) or "CppNode" in node.name()


def preload_meta_kernels() -> None:
    """Many are Python, whose first call takes seconds to import the compiler and SymPy."""
    import torch._dynamo  # noqa: F401


def always_recompiling() -> AbstractContextManager[Any]:
    """Or after eight shapes and layouts, `torch.compile` would run the plain function."""
    if not (dynamo := sys.modules.get("torch._dynamo")):
        return nullcontext()
    limits = {"recompile_limit": sys.maxsize, "accumulated_recompile_limit": sys.maxsize}
    patched: AbstractContextManager[Any] = dynamo.config.patch(limits)
    return patched


class Intercept(TorchDispatchMode):
    """Hands each call of an operator to `run`, which makes it."""

    def __init__(self, run: Callable[[Overload, tuple[Any, ...], dict[str, Any]], Any]):
        super().__init__()  # type: ignore[no-untyped-call]
        self.run = run

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import the compiler, which takes seconds

    def __torch_dispatch__(
        self, func: Overload, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        return self.run(func, args, kwargs or {})


# Or under a compiled function the compiler would trace `run`. This needs no import of it.
_frames: Any = torch._C._dynamo.eval_frame
_frames.set_code_exec_strategy(
    Intercept.__torch_dispatch__.__code__,
    _frames._FrameExecStrategy(_frames._FrameAction.SKIP, _frames._FrameAction.SKIP),
)


@contextmanager
def compiling_nothing() -> Iterator[None]:
    """Compiled functions run eagerly. The compiler is not imported for that."""
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        else:
            stack.callback(os.environ.__setitem__, _NO_COMPILER, os.environ.get(_NO_COMPILER, ""))
            os.environ[_NO_COMPILER] = "1"
        yield


@contextmanager
def outside_modes() -> Iterator[None]:
    """For trueport's own work on tensors, in the middle of a call that it has intercepted."""
    with torch._C._DisableTorchDispatch(), torch.inference_mode(False), torch.no_grad():
        yield


_allocation_hooks: list[Callable[[torch.Tensor], torch.Tensor]] = []


@contextmanager
def after_allocation(hook: Callable[[torch.Tensor], torch.Tensor]) -> Iterator[None]:
    """Pass each new uninitialised tensor of this thread through `hook`.

    Unlike a dispatch mode, this reaches into custom operators and C++ extensions, and leaves
    version counters alone.
    """
    key, _ = _hook_allocators()
    _allocation_hooks.append(hook)
    try:
        with torch._C._IncludeDispatchKeyGuard(key):
            yield
    finally:
        _allocation_hooks.pop()


@cache
def _hook_allocators() -> tuple[Any, list[torch.library.Library]]:
    """The key, and the libraries whose registrations last only while they are kept."""
    key: Any = torch._C._parse_dispatch_key(_SPARE_KEY)
    keys = torch._C.DispatchKeySet(key)
    others: Any = torch.library.Library("_", "IMPL")
    others.m.fallback_fallthrough(_SPARE_KEY)
    aten = torch.library.Library("aten", "IMPL")

    def hooked(allocate: Overload) -> Callable[..., torch.Tensor]:
        def kernel(*args: Any, **kwargs: Any) -> torch.Tensor:
            with torch._C._ExcludeDispatchKeyGuard(keys):
                tensor: torch.Tensor = allocate(*args, **kwargs)
                return _allocation_hooks[-1](tensor) if _allocation_hooks else tensor

        return kernel

    for allocate in (torch.ops.aten.empty.memory_format, torch.ops.aten.empty_strided.default):
        aten.impl(allocate, hooked(allocate), _SPARE_KEY)
    return key, [others, aten]


def schema_text(full_name: str) -> str | None:
    """None if the operator has kernels and no definition yet."""
    name, _, overload = full_name.partition(".")
    try:
        return str(torch._C._dispatch_find_schema_or_throw(name, overload).schema())
    except RuntimeError:
        return None


def tag_names(full_name: str) -> frozenset[str]:
    name, _, overload = full_name.partition(".")
    found = torch._C._get_operation_overload(name, overload)
    return frozenset(tag.name for tag in found[2]) if found else frozenset()


def has_kernel(full_name: str, key: Any) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(full_name, key)


def has_python_kernel(namespace: str, local_name: str, key: str) -> bool:
    return f"{namespace}/{local_name}/{key}" in torch.library._impls


def unregister(library: torch.library.Library) -> None:
    library._destroy()


def call_below_layer(
    operator: Overload, keys: Any, args: tuple[Any, ...], kwargs: dict[str, Any], is_guarded: bool
) -> Any:
    """Redispatch past ADInplaceOrView. The guard keeps nested calls out of it too."""
    below = keys & torch._C._after_ADInplaceOrView_keyset
    if not is_guarded:
        return operator.redispatch(below, *args, **kwargs)
    with torch._C._AutoDispatchBelowADInplaceOrView():
        return operator.redispatch(below, *args, **kwargs)


def is_view(tensor: torch.Tensor) -> bool:
    return tensor._is_view()


def has_python_dispatch(tensor: torch.Tensor) -> bool:
    return torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python)


def shares_storage(first: torch.Tensor, second: torch.Tensor) -> bool:
    return bool(torch._C._is_alias_of(first, second))  # type: ignore[attr-defined]


def negated_view(tensor: torch.Tensor) -> torch.Tensor:
    return torch._neg_view(tensor)


def tag_multi_output(view: torch.Tensor) -> None:
    """Unless the view has a tag of a mode, which comes first."""
    autograd: Any = torch._C._autograd
    if autograd._get_creation_meta(view) == autograd.CreationMeta.DEFAULT:
        autograd._set_creation_meta(view, autograd.CreationMeta.MULTI_OUTPUT_NODE)
