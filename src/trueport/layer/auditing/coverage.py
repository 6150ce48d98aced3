"""The operators that need a kernel and have none."""

import hashlib
import re
from importlib.util import find_spec
from pathlib import Path

from trueport.layer import aten
from trueport.layer.auditing.catalogue import Catalogue
from trueport.layer.auditing.reader import Function, LayerFile
from trueport.layer.cpp.names import operator_struct
from trueport.layer.ledger import Ledger, finding
from trueport.layer.plan import Plan
from trueport.report.model import Severity
from trueport.report.text import listed
from trueport.schema import Schema, read_schemas

_SHARDS = 2  # torchgen splits its layer by a hash of each operator's name
_SHARD_EVIDENCE = 30  # so many names do not fall into one shard by chance
# A list that all but a few kernels match was made for this file, and holds no composite operator.
_FEW = 0.05


def check_coverage(
    layer: LayerFile, catalogue: Catalogue, has_drifted: bool, ledger: Ledger
) -> None:
    at = layer.at(layer.entries[0].registration.block.line)
    registered = {entry.name for entry in layer.entries}
    shard = _shard_of_file(layer)
    missing = []
    for name, (plan, *_) in catalogue.plans.items():
        if name in registered or not plan.has_work:
            continue
        if name in layer.excluded:
            message = "was left out when the file was generated"
            ledger.add(finding("excluded", "note", name, message, layer.at(layer.excluded[name])))
        elif orphan := _unregistered_function(layer, plan.schema):
            message = f"{orphan.name} is defined and never registered"
            error = finding("missing-kernel", "error", name, message, layer.at(orphan.line))
            ledger.judge(name, layer.at(orphan.line), [error])
        elif _is_expected(layer, plan.schema) and shard in (None, _shard(plan.schema.name)):
            missing.append(plan)
    if missing and catalogue.is_installed and (has_drifted or len(missing) > len(registered)):
        names = listed([plan.schema.local_name for plan in missing])
        message = f"has no kernel for {len(missing)} operators of the installed torch: {names}"
        ledger.add(finding("drift", "note", missing[0].schema.namespace, message, at))
        return
    is_whole_library = len(missing) > max(1, _FEW * len(registered))
    if is_whole_library and not layer.format:
        missing = _without_likely_composites(missing, layer, ledger)
    for plan in missing:
        severity, remark = _weigh(layer, plan, is_whole_library)
        work = f"may write {plan.names(plan.writes)}" if plan.writes else "returns a view"
        name = plan.schema.full_name
        found = finding("missing-kernel", severity, name, f"{work} and has no kernel{remark}", at)
        if severity == "error":
            ledger.judge(name, at, [found])
        else:
            ledger.add(found)


def _is_expected(layer: LayerFile, schema: Schema) -> bool:
    if layer.format or schema.namespace != "aten":
        return not aten.is_special(schema)
    return not (aten.is_hand_written(schema) or schema.is_composite)


def _weigh(layer: LayerFile, plan: Plan, is_whole_library: bool) -> tuple[Severity, str]:
    schema = plan.schema
    if layer.format or schema.namespace != "aten":
        return "error", ""
    if schema.is_composite is None and not is_whole_library:
        return "error", ""
    is_returned = plan.views or len(plan.unreturned_writes) < len(plan.writes)
    if not is_returned or aten.is_passed_over(schema):
        return "warning", "; torchgen leaves this to each backend"
    if schema.is_composite is None:
        return "warning", ", which is harmless if it is composite or newer than the file"
    return "error", ""


def _without_likely_composites(missing: list[Plan], layer: LayerFile, ledger: Ledger) -> list[Plan]:
    """A text file does not say what is composite. An installed torchgen gives a good guess."""
    unknown = [plan for plan in missing if plan.schema.is_composite is None]
    package = find_spec("torchgen") if unknown else None
    if not (package and package.origin):
        return missing
    path = Path(package.origin).parent / "packaged/ATen/native/native_functions.yaml"
    known = read_schemas(path) if path.is_file() else []
    composite = {schema.full_name for schema in known if schema.is_composite}
    likely = {plan.schema.full_name for plan in unknown} & composite
    if likely:
        message = (
            f"{len(likely)} operators have no kernel and need none, if they are composite as in "
            f"the installed torch: {listed(sorted(name.partition('::')[2] for name in likely))}"
        )
        at = layer.at(layer.entries[0].registration.block.line)
        ledger.add(finding("left-alone", "note", "aten", message, at))
    return [plan for plan in missing if plan.schema.full_name not in likely]


def _unregistered_function(layer: LayerFile, schema: Schema) -> Function | None:
    struct = operator_struct(schema)
    names = (struct, f"{struct}_kernel", f"{schema.name}_out_{schema.overload}".rstrip("_"))
    for function in (function for name in names for function in layer.functions.get(name, [])):
        is_kernel = any("DispatchKeySet" in cpp_type for cpp_type in function.types)
        if is_kernel and not any(entry.function is function for entry in layer.entries):
            return function
    return None


def _shard_of_file(layer: LayerFile) -> int | None:
    names = {entry.name.partition("::")[2].partition(".")[0] for entry in layer.entries}
    shards = {_shard(name) for name in names}
    is_shard = len(shards) == 1 and len(names) >= _SHARD_EVIDENCE and not layer.format
    return shards.pop() if is_shard else None


def _shard(name: str) -> int:
    special = re.fullmatch(r"__i?(\w+)__", name)
    root = special[1] if special else name.removesuffix("_").removesuffix("_functional")
    digest = hashlib.sha1(root.encode(), usedforsecurity=False).digest()
    return int.from_bytes(digest, "little") % _SHARDS
