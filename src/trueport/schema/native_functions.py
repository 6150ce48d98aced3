"""`native_functions.yaml`, and the files of other backends that list `func:` entries likewise."""

import string
from collections.abc import Iterator
from dataclasses import replace

import yaml

from trueport.errors import InputError
from trueport.schema.model import Alias, Argument, Position, Schema, Type
from trueport.schema.parser import MAX_BYTES, MAX_DEPTH, parse_schema

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_IMPLICIT = "CompositeImplicitAutograd"
_TENSOR_OPTIONS = {"dtype", "layout", "device", "pin_memory"}


def read_native_functions(text: str, file: str, namespace: str | None) -> list[Schema]:
    document = _compose(text, file)
    # PyTorch's own file is one list. A backend's has lists under keys such as `custom`.
    is_native = isinstance(document, yaml.SequenceNode)
    lists = [document] if is_native else _fields(document).values()
    schemas = []
    for node in lists:
        for entry in node.value if isinstance(node, yaml.SequenceNode) else ():
            fields = _fields(entry)
            if "func" not in fields:
                if is_native:
                    raise InputError(f"{_position(entry, file)}: this entry has no func")
                continue
            schema = parse_schema(_text(fields["func"], file), _position(fields["func"], file))
            schema = replace(schema, tags=_tags(fields))
            if is_native:
                schema = replace(
                    schema,
                    namespace=schema.namespace or namespace or "aten",
                    is_composite=_is_composite(fields),
                )
            schemas.append(schema)
            # torchgen derives no variant from a composite operator outside the core set.
            if "autogen" in fields and (not schema.is_composite or "core" in schema.tags):
                schemas += _generated(schema, _text(fields["autogen"], file))
    return schemas


def _compose(text: str, file: str) -> yaml.Node | None:
    try:
        _measure(text, file)
        document: yaml.Node | None = yaml.compose(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{file}:{line}: not YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{file}: not YAML: {str(error).splitlines()[0]}") from None
    return document


def _measure(text: str, file: str) -> None:
    """Before libyaml builds anything, since it would overflow its stack."""
    size, sizes, opened = 0, dict[str | None, int](), []
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = size - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value)
            size += sizes[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor, 0)
        if len(opened) > MAX_DEPTH:
            raise InputError(f"{file}: nested more than {MAX_DEPTH} deep")
        if size > MAX_BYTES:
            raise InputError(f"{file}: over {MAX_BYTES >> 20} MiB with its aliases written out")


def _fields(node: yaml.Node | None) -> dict[str, yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return {key.value: value for key, value in pairs if isinstance(key, yaml.ScalarNode)}


def _position(node: yaml.Node, file: str) -> Position:
    return Position(file, node.start_mark.line + 1, node.start_mark.column + 1)


def _text(node: yaml.Node, file: str) -> str:
    if not isinstance(node, yaml.ScalarNode):
        raise InputError(f"{_position(node, file)}: expected text, found a list or a mapping")
    return str(node.value)


def _is_composite(fields: dict[str, yaml.Node]) -> bool:
    """Whether no backend has a kernel of its own."""
    if "dispatch" not in fields:
        return "structured_delegate" not in fields
    keys = {key.strip() for keys in _fields(fields["dispatch"]) for key in keys.split(",")}
    return keys - {f"{_IMPLICIT}NestedTensor"} == {_IMPLICIT}


def _tags(fields: dict[str, yaml.Node]) -> frozenset[str]:
    tags = fields.get("tags")
    listed = tags.value if isinstance(tags, yaml.SequenceNode) else [tags]
    return frozenset(tag.value for tag in listed if isinstance(tag, yaml.ScalarNode))


def _generated(source: Schema, autogen: str) -> Iterator[Schema]:
    """The functional and `out=` variants that torchgen derives from an entry."""
    is_in_place = any(
        argument.name == "self" and argument.is_written for argument in source.arguments[:1]
    ) and source.name.endswith("_")
    for full_name in autogen.replace(",", " ").split():
        named = parse_schema(f"{full_name}() -> ()", source.position)
        is_out = "out" in named.overload.split("_")
        variant = _out_variant(source, is_in_place) if is_out else _functional_variant(source)
        yield replace(variant, name=named.name, overload=named.overload, is_composite=False)


def _unmarked(argument: Argument) -> Argument:
    return replace(argument, type=argument.type.unmarked)


def _functional_variant(source: Schema) -> Schema:
    returned = {name for result in source.results for name in result.alias_sets}
    copies = [
        Argument(argument.type.unmarked, f"{argument.name}_out")
        for argument in source.arguments
        if argument.is_written and not argument.alias_sets & returned
    ]
    return replace(
        source,
        arguments=tuple(map(_unmarked, source.arguments)),
        results=(*map(_unmarked, source.results), *copies),
    )


def _out_variant(source: Schema, is_in_place: bool) -> Schema:
    arguments = list(source.arguments)
    if {argument.name for argument in arguments if argument.keyword_only} >= _TENSOR_OPTIONS:
        arguments = [argument for argument in arguments if argument.name not in _TENSOR_OPTIONS]
    if is_in_place:
        types = [arguments[0].type]
        arguments[0] = _unmarked(arguments[0])
    else:
        taken = {name for argument in arguments for name in argument.alias_sets}
        free = (letter for letter in string.ascii_lowercase if letter not in taken)
        tensors = [result.type for result in source.results if result.type.holds_tensors]
        types = [_written(type_, letter) for type_, letter in zip(tensors, free, strict=False)]
    outs = [
        Argument(type_, "out" if len(types) == 1 else f"out{number}", keyword_only=True)
        for number, type_ in enumerate(types)
    ]
    is_returned = all(type_.name == "Tensor" for type_ in types) and source.results
    others = [result for result in source.results if not result.type.holds_tensors]
    return replace(
        source,
        arguments=(*arguments, *outs),
        results=tuple(map(Argument, types)) if is_returned and not others else tuple(others),
    )


def _written(type_: Type, alias_set: str) -> Type:
    if type_.name == "Tensor":
        return Type("Tensor", alias=Alias((alias_set,), is_write=True))
    return replace(type_, parameters=tuple(_written(part, alias_set) for part in type_.parameters))
