"""`trueport layer generate`: the layer as a C++ file."""

import pathlib
from collections.abc import Iterable

from trueport.errors import InputError
from trueport.layer.cpp.file import write_layer
from trueport.layer.cpp.signature import typed_signature
from trueport.layer.ledger import finding
from trueport.layer.options import OptionTable
from trueport.layer.planning import select
from trueport.layer.sources import Path, Paths, as_list, gather
from trueport.report import Report
from trueport.report.destinations import check_outputs
from trueport.report.files import replacing
from trueport.report.text import listed


def generate(
    schemas: Paths,
    output: Path,
    *,
    namespace: str | None = None,
    load: Paths = (),
    typed: bool = False,
    exclude: Iterable[str] = (),
    options: OptionTable | None = None,
) -> Report:
    """Write the layer for the schemas of some files or, with no file, of the loaded `namespace`.

    `exclude` and the keys of `options` are operator names, which may hold `*`. The report has one
    result for each operator that needs a kernel. Raises InputError.
    """
    schemas, load, target = as_list(schemas), as_list(load), pathlib.Path(output)
    check_outputs([target], map(pathlib.Path, (*schemas, *load)))
    found = gather(schemas, namespace, load)
    selection = select(found.schemas, exclude, options)
    selection.ledger.admit_unread(found)
    if not selection.plans:
        unread = f"; {found.describe_unread()}. Pass --load to get them" if found.unread else ""
        raise InputError(
            f"nothing to generate: no operator is left that writes or returns a view{unread}"
        )
    for schema in (plan.schema for plan in selection.plans):
        if schema.namespace in ("", "_"):
            raise InputError(f"{schema.position}: {schema.name} has no namespace: pass --namespace")
    if typed and (boxed := [p.schema for p in selection.plans if not typed_signature(p)]):
        names = listed([schema.local_name for schema in boxed])
        message = f"no typed call fits the schema, so the kernel is boxed: {names}"
        name, at = boxed[0].full_name, boxed[0].position
        selection.ledger.add(finding("boxed-instead", "note", name, message, at, len(boxed)))
    with replacing(target) as file:
        file.write(write_layer(selection.plans, selection.excluded, typed))
    kernels = listed([plan.schema.local_name for plan in selection.plans])
    code = "written/stable" if found.stable_abi else "written"
    selection.ledger.add(finding(code, "note", str(output), f"the layer for {kernels}", None))
    if found.stable_abi:
        message = "the library uses the stable ABI, so the layer cannot be built into it"
        selection.ledger.add(
            finding("stable-abi", "warning", str(output), message, found.stable_abi)
        )
    return selection.ledger.report()
