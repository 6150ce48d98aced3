"""Every private name of Triton that trueport uses, so that a new Triton breaks one file only."""

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from trueport.backends.triton.log import CannotEmulateError
from trueport.backports import ignoring_warnings
from trueport.errors import InputError

TESTED, OLDEST = "3.9", "3.6"

# With this set, Triton's own library is defined for its interpreter, and no longer compiles.
_interpret = os.environ.pop("TRITON_INTERPRET", None)
try:
    import triton
    from triton import knobs
    from triton._C.libtriton import ir, passes
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
    from triton.runtime import jit
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.errors import OutOfResources, PTXASError
    from triton.runtime.jit import JITCallable, JITFunction, create_function_from_signature
    from triton.tools.tensor_descriptor import TensorDescriptor
except ImportError as error:
    raise InputError(
        f"Triton {TESTED} is needed, which `pip install 'trueport[triton]'` brings: {error}"
    ) from error
finally:
    if _interpret is not None:
        os.environ["TRITON_INTERPRET"] = _interpret

__all__ = ["OutOfResources", "PTXASError"]

VERSION: str = triton.__version__
LIBRARY = str(Path(triton.__file__).parent) + os.sep
# The autotuner passes over a configuration that fails in one of these ways.
PASSED_OVER: tuple[type[Exception], ...] = OutOfResources, CompileTimeAssertionFailure, PTXASError

outside_function_modes = torch._C.DisableTorchFunction
stock_launch: Callable[..., Any] = JITFunction.run
stock_tuning: Callable[..., Any] = Autotuner.run


def take_over(launch: Callable[..., Any], tune: Callable[..., Any], driver: object | None) -> None:
    if not VERSION.startswith((f"{TESTED}.", f"{OLDEST}.")):
        warnings.warn(
            f"trueport is tested with Triton {OLDEST} and {TESTED}, and this is {VERSION}",
            stacklevel=2,
        )
    needed = [
        (JITFunction, "_pack_args"),
        (JITFunction, "get_capture_scope"),
        (Autotuner, "prune_configs"),
        (passes.ttir, "add_rewrite_tensor_descriptor_to_pointer"),
        (passes.ttir, "add_triton_licm"),
    ]
    if missing := [name for owner, name in needed if not hasattr(owner, name)]:
        raise InputError(f"Triton {VERSION} has no {missing[0]}: install Triton {TESTED}")
    if not isinstance(triton.language.sum, JITFunction):
        raise InputError("Triton was imported with TRITON_INTERPRET set: unset it")
    vars(knobs.runtime)["interpret"] = False  # assigning would change the environment too
    JITFunction.run, Autotuner.run = launch, tune
    if driver is not None:
        triton.runtime.driver.set_active(driver)


def gpu_target(capability: int) -> Any:
    return GPUTarget("cuda", capability, 32)


def cache_folder() -> Path:
    return Path(knobs.cache.dir)


@cache
def _backend(capability: int) -> Any:
    backend = make_backend(gpu_target(capability))
    with ignoring_warnings():  # once, of a default that is going to change
        backend.parse_options({})
    return backend


def _context(backend: Any) -> Any:
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    return context


def warm_up(capability: int) -> None:
    import triton.compiler.code_generator
    import triton.language.extra.libdevice  # noqa: F401

    backend = _backend(capability)
    backend.get_codegen_implementation(backend.parse_options({}))
    backend.get_module_map()
    _context(backend)


def notes(kernel: Any) -> dict[Any, Any]:
    """A place for what is known of a kernel or an autotuner, which lasts as long as that does."""
    found: dict[Any, Any] = vars(kernel).setdefault("_trueport", {})
    return found


def file_of(kernel: Any) -> str:
    return str(kernel.fn.__code__.co_filename)


def _line_of(kernel: Any) -> int:
    """Of its `def`, below the decorators."""
    lines = enumerate(kernel.raw_src, kernel.starting_line_number)
    return next(number for number, line in lines if line.lstrip().startswith("def "))


def place_of(kernel: Any, error: BaseException) -> str:
    """Of the innermost line in the error's chain that the kernel's author wrote."""
    functions = [each for each in _reachable(kernel) if isinstance(each, JITCallable)]
    own = {each.src: each for each in functions if not file_of(each).startswith(LIBRARY)}
    file, line = file_of(kernel), _line_of(kernel)
    for each in causes(error):
        if isinstance(each, CompilationError) and (function := own.get(each.src)):
            line = _line_of(function) + getattr(each.node, "lineno", 1) - 1
            file = file_of(function)
    return f"{Path(file).name}:{line}"


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def message_of(error: BaseException) -> str:
    """Without the excerpt of the source."""
    if isinstance(error, CompilationError):
        is_assertion = isinstance(error, CompileTimeAssertionFailure)
        return "static_assert fails. " * is_assertion + str(error.error_message or "")
    return str(error)


def _reachable(*roots: Any) -> list[Any]:
    """The roots, and all that the kernels among them refer to by name."""
    found = {id(each): each for each in roots}
    pending = list(roots)
    while pending:
        each = pending.pop()
        inner = []
        if isinstance(each, tuple | list):
            inner = list(each)
        elif isinstance(each, triton.language.constexpr):
            inner = [each.value]
        elif isinstance(each, JITCallable) and not file_of(each).startswith(LIBRARY):
            code, scope = each.fn.__code__, each.get_capture_scope()
            names = code.co_names + code.co_freevars
            inner = [scope[name] for name in names if name in scope]
            for module in [each for each in inner if isinstance(each, ModuleType)]:
                inner += [vars(module)[name] for name in names if name in vars(module)]
        pending += [each for each in inner if id(each) not in found]
        found.update((id(each), each) for each in inner)
    return list(found.values())


def _identity(value: Any) -> str:
    if isinstance(value, JITCallable):
        return str(value.cache_key)
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}.{value.__qualname__}"
    return value.__name__ if isinstance(value, ModuleType) else repr(value)


def _without_alignment(kind: Any, hint: Any) -> Any:
    if isinstance(kind, tuple):
        return tuple(map(_without_alignment, kind, hint))
    return hint if kind == "constexpr" else None


def _flattened(name: str, kind: Any, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(kind, tuple):
        for index, pair in enumerate(zip(kind, value, strict=True)):
            yield from _flattened(f"{name}[{index}]", *pair)
    elif isinstance(value, TensorDescriptor):
        sizes = *value.shape, *value.strides
        # Triton 3.6, which comes with torch 2.11, has no such flag.
        rounds = [value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else []
        parts = value.base, *sizes, value.padding == "nan", *rounds, *sizes
        yield from ((name, part) for part in parts)
    elif kind != "constexpr":
        yield name, value.base if isinstance(value, jit.TensorWrapper) else value


@dataclass
class Call:
    """A launch with its arguments bound and specialised, as Triton's launcher does it."""

    kernel: Any
    capability: int
    keywords: dict[str, Any]
    arguments: dict[str, Any]
    specialisation: list[tuple[Any, Any]]
    options: dict[str, Any]

    @classmethod
    def bind(
        cls, kernel: Any, capability: int, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> "Call":
        known = notes(kernel)
        if "binder" not in known:
            backend = _backend(capability)
            known["binder"] = create_function_from_signature(
                kernel.signature, kernel.params, backend
            )
        kwargs = kwargs | {"debug": kwargs.get("debug", kernel.debug) or knobs.runtime.debug}
        return cls(kernel, capability, kwargs, *known["binder"](*args, **kwargs))

    def without_alignment(self) -> "Call":
        """What divides by 16 changes only the machine code, and would multiply the variants."""
        plain = [(kind, _without_alignment(kind, hint)) for kind, hint in self.specialisation]
        return Call(
            self.kernel, self.capability, self.keywords, self.arguments, plain, self.options
        )

    def parameters(self) -> list[tuple[str, Any]]:
        """A name and a value for each parameter of the intermediate code."""
        named = zip(self.arguments.items(), self.specialisation, strict=True)
        return [
            each for (name, value), (kind, _) in named for each in _flattened(name, kind, value)
        ]

    def key(self) -> tuple[Any, ...]:
        """Among the calls of one kernel. The text tells 1 from 1.0 and from True."""
        return self.capability, *self.specialisation, repr([self.specialisation, self.options])

    def fingerprint(self) -> str:
        """Among all kernels. Triton's own key misses names that stand for its builtins."""
        reached = _reachable(self.kernel, *(hint for _, hint in self.specialisation))
        settings = VERSION, self.capability, self.specialisation, self._source()[1]
        return repr([*settings, *map(_identity, reached)])

    def check_globals(self) -> None:
        for (name, _), (value, scope) in self.kernel.used_global_vals.items():
            if name not in scope or scope[name] != value:
                raise RuntimeError(
                    f"Global variable {name} has changed since we compiled this kernel"
                )

    def _source(self) -> tuple[Any, Any]:
        options, *rest = self.kernel._pack_args(
            _backend(self.capability),
            dict(self.keywords),
            self.arguments,
            self.specialisation,
            None,
        )
        return ASTSource(self.kernel, *rest), options

    def _front_end(self) -> tuple[Any, Any]:
        backend, (source, options) = _backend(self.capability), self._source()
        hooks = backend.get_codegen_implementation(options), backend.get_module_map()
        return source.make_ir(backend.target, options, *hooks, _context(backend)), options

    def intermediate_code(self) -> str:
        if self.kernel.is_gluon():
            raise CannotEmulateError("its language, which is Gluon")
        module, _ = self._front_end()
        manager = ir.pass_manager(module.context)
        passes.common.add_inliner(manager)
        passes.ttir.add_rewrite_tensor_descriptor_to_pointer(manager)
        passes.common.add_canonicalizer(manager)
        passes.ttir.add_triton_licm(manager)
        passes.common.add_cse(manager)
        passes.common.add_symbol_dce(manager)
        manager.run(module, "emulation")
        # MLIR prints its generic form, which is regular, only for a module that is not valid.
        builder = ir.builder(module.context)
        kind = builder.get_function_ty([], [])
        empty = builder.get_or_insert_function(module, "left empty", kind, "private", False)
        module.push_back(empty)
        empty.add_entry_block()
        return str(module.str())

    def compile(self) -> dict[str, int]:
        """Down to machine code, and gives what that needs.

        `triton.compile` would first take over a second to hash Triton's binary, for its cache.
        """
        backend, (module, options) = _backend(self.capability), self._front_end()
        stages: dict[str, Any] = {}
        backend.add_stages(stages, options, self._source()[0].language)
        metadata = {"target": backend.target, **vars(options)}
        context = module.context  # which must outlive every stage
        for stage in stages.values():
            module = stage(module, metadata)
        del context
        return {
            "shared memory": metadata["shared"],
            "tensor memory": metadata.get("tmem_size") or 0,
            "threads": metadata["num_warps"] * 32,
        }
