"""The schemas that a file is held against, and which of them fits a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trueport.errors import InputError
from trueport.layer import sources
from trueport.layer.auditing.kernel import Kernel
from trueport.layer.auditing.reader import LayerFile
from trueport.layer.cpp.names import parameter_names
from trueport.layer.plan import Plan, make_plan
from trueport.schema import Schema
from trueport.schema.reading import Reading


@dataclass(frozen=True)
class Catalogue:
    # One name can have several schemas, as when they come from two versions.
    plans: dict[str, list[Plan]]
    # Whether they are the installed torch's, from which the file may simply differ in age.
    is_installed: bool
    reading: Reading  # of the files, if any were given


def make_catalogue(
    layer: LayerFile, paths: Sequence[sources.Path], libraries: sources.Paths
) -> Catalogue:
    namespaces = list(dict.fromkeys(entry.namespace for entry in layer.entries))
    is_installed, reading = False, Reading()
    if paths:
        reading = sources.from_files(paths, None)
        homes = {entry.name.rpartition("::")[2]: entry.namespace for entry in layer.entries}
        schemas = [
            replace(s, namespace=s.namespace or homes.get(s.local_name, namespaces[0]))
            for s in reading.schemas
        ]
    else:
        schemas = []
        for namespace in namespaces:
            own = [schema for schema in layer.schemas if schema.namespace == namespace]
            loaded = _loaded(namespace, libraries) if sources.has_torch() or not own else []
            is_installed = is_installed or bool(loaded)
            schemas += loaded or own
    plans: dict[str, list[Plan]] = {}
    for schema in dict.fromkeys(schemas):
        plan = make_plan(schema, layer.options.get(schema.full_name, ()))
        plans.setdefault(schema.full_name, []).append(plan)
    if not any(entry.name in plans for entry in layer.entries):
        remedy = "these are not its schemas" if paths else "pass --schemas, or --load the library"
        if reading.unread:
            remedy = f"{reading.describe_unread()}. Pass --load in place of --schemas"
        raise InputError(f"{layer.path}: no schema for any kernel of {namespaces[0]}: {remedy}")
    return Catalogue(plans, is_installed, reading)


def _loaded(namespace: str, libraries: sources.Paths) -> list[Schema]:
    sources.require_torch("an audit without --schemas")
    from trueport.layer import live

    # An operator that has a kernel in the layer is composite on some backends at most.
    return [
        replace(schema, is_composite=schema.is_composite and not live.has_kernel(schema))
        for schema in (sources.from_dispatcher(namespace, libraries) if namespace else [])
    ]


def misfit(kernel: Kernel, plan: Plan, is_installed: bool) -> str | None:
    """Why the kernel cannot have been written for this schema."""
    arguments = plan.schema.arguments
    if kernel.is_boxed:
        own = kernel.layer.schema_named.get(kernel.entry.name)
        if not (is_installed and own) or _shape(own) == _shape(plan.schema):
            return None
        return "was generated for other arguments"
    if len(kernel.parameters) != len(arguments):
        return f"takes {len(kernel.parameters)} arguments, and the schema {len(arguments)}"
    names = list(zip([each.name for each in arguments], parameter_names(plan.schema), strict=True))
    parameters = zip(kernel.parameters, kernel.function.types[1:], arguments, names, strict=True)
    for name, cpp_type, argument, spellings in parameters:
        is_moved = name not in spellings and any(name in others for others in names)
        is_tensor = "Tensor" in cpp_type or "Variable" in cpp_type
        has_other_mark = (
            is_installed
            and argument.type.name == "Tensor"
            and "const-ref" not in plan.options
            and argument.is_written == cpp_type.startswith("const")
        )
        if is_moved or is_tensor != argument.type.holds_tensors or has_other_mark:
            return f"takes {cpp_type} {name} where the schema has {argument}"
    return None


def renamed(kernel: Kernel, plan: Plan) -> list[str]:
    names = zip(
        kernel.parameters, plan.schema.arguments, parameter_names(plan.schema), strict=False
    )
    return [f"{old} is now {new.name}" for old, new, ours in names if old not in (new.name, ours)]


def _shape(schema: Schema) -> list[tuple[str, bool]]:
    return [(argument.name, argument.is_written) for argument in schema.arguments]
