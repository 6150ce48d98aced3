"""`trueport layer audit`."""

from collections.abc import Iterator

from trueport.layer.auditing.catalogue import Catalogue, make_catalogue, misfit, renamed
from trueport.layer.auditing.coverage import check_coverage
from trueport.layer.auditing.helpers import check_helpers
from trueport.layer.auditing.kernel import Kernel
from trueport.layer.auditing.reader import KEY, OLD_KEY, Entry, LayerFile, read_layer
from trueport.layer.auditing.redispatch import check_redispatch
from trueport.layer.auditing.trace import TooDeepError
from trueport.layer.auditing.views import check_views
from trueport.layer.auditing.writes import check_bumps, check_result, check_stack
from trueport.layer.ledger import Ledger, finding
from trueport.layer.plan import Plan
from trueport.layer.sources import Path, Paths, as_list
from trueport.report import Finding, Report

_RULES = (check_stack, check_bumps, check_views, check_result)


def audit(layer: Path, *, schemas: Paths = (), load: Paths = ()) -> Report:
    """Hold each kernel of a C++ layer against its schema, from `schemas` or else from torch.

    The report has one result for each registration. Raises InputError.
    """
    file = read_layer(str(layer))
    catalogue = make_catalogue(file, as_list(schemas), load)
    ledger = Ledger()
    ledger.admit_unread(catalogue.reading)
    first: dict[str, Entry] = {}
    for entry in file.entries:
        found, is_audited = _judge(file, entry, catalogue)
        found += _check_registration(file, entry, first.setdefault(entry.name, entry))
        line = entry.function.line if entry.function else entry.registration.line
        ledger.judge(entry.name, file.at(line), found, skipped=not is_audited)
    for edited in check_helpers(file):
        ledger.judge(edited.subject, file.at(edited.line or 1), [edited])
    if file.is_old and catalogue.is_installed:
        message = f"dates from before inference mode, so no view gets its tag; the key is now {KEY}"
        at = file.at(file.entries[0].registration.block.line)
        ledger.add(finding("drift", "note", file.entries[0].namespace, message, at))
    has_drifted = any(each.code == "drift" for each in ledger.findings)
    check_coverage(file, catalogue, has_drifted, ledger)
    return ledger.report()


def _check_registration(file: LayerFile, entry: Entry, first: Entry) -> Iterator[Finding]:
    at, key = file.at(entry.registration.line), entry.registration.key
    if key not in (KEY, OLD_KEY):
        message = f"is registered on {key or 'no key'}"
        yield finding("wrong-registration", "error", entry.name, message, at)
    elif first is not entry:
        message = f"replaces the registration of line {first.registration.line}"
        yield finding("wrong-registration", "error", entry.name, message, at)


def _judge(file: LayerFile, entry: Entry, catalogue: Catalogue) -> tuple[list[Finding], bool]:
    """The findings, and whether the kernel could be held against a schema."""
    plans = catalogue.plans.get(entry.name, [])
    if entry.function is None:
        return _judge_bodiless(file, entry, plans)
    at = file.at(entry.function.line)
    try:
        kernel = Kernel(file, entry, entry.function)
    except TooDeepError:
        return [finding("not-audited", "warning", entry.name, "is nested too deep", at)], False
    causes = [misfit(kernel, plan, catalogue.is_installed) for plan in plans]
    fitting = [plan for plan, cause in zip(plans, causes, strict=True) if not cause]
    if kernel.is_boxed and not file.format:
        message = "is a boxed kernel written by hand, whose stack cannot be followed"
        found = list(check_redispatch(kernel, None)) if kernel.redispatches else []
        return [*found, kernel.report("not-audited", message, severity="warning")], False
    if not (kernel.is_boxed or "DispatchKeySet" in "".join(entry.function.types[:1])):
        message = "takes no key set, so it is not written in the generated manner"
        return [kernel.report("not-audited", message, severity="warning")], False
    if fitting:
        return min((_hold(kernel, plan, catalogue) for plan in fitting), key=len), True
    if catalogue.is_installed:
        cause = f"{causes[0]} in the installed torch" if causes else "is not in the installed torch"
        reason = kernel.report("drift", cause, severity="note")
    elif causes:
        reason = kernel.report("wrong-signature", causes[0] or "")
    else:
        reason = kernel.report("not-audited", "is in none of the schemas", severity="warning")
    return [*check_redispatch(kernel, None), reason], False


def _hold(kernel: Kernel, plan: Plan, catalogue: Catalogue) -> list[Finding]:
    found = [*check_redispatch(kernel, plan), *(f for rule in _RULES for f in rule(kernel, plan))]
    if catalogue.is_installed and (changes := renamed(kernel, plan)):
        found.append(kernel.report("drift", ", ".join(changes), severity="note"))
    return found


def _judge_bodiless(file: LayerFile, entry: Entry, plans: list[Plan]) -> tuple[list[Finding], bool]:
    """A fallthrough, PyTorch's stock kernel, or a function that the file does not define."""
    name, at = entry.name, file.at(entry.registration.line)
    if plans and "makeFallthrough" in entry.words:
        error = finding("missing-kernel", "error", name, "falls through the layer", at)
        return [error] * plans[0].has_work, True
    if plans and "autogradNotImplementedInplaceOrViewFallback" in entry.words:
        plan, found = plans[0], []
        if missed := plan.names(plan.unreturned_writes):
            message = f"does not bump {missed}: PyTorch's stock kernel bumps only what is returned"
            found.append(finding("missing-version-bump", "error", name, message, at))
        if any(view.base or view.result for view in plan.views):
            message = "PyTorch's stock kernel records only a first result, on the first argument"
            found.append(finding("untracked-view", "error", name, message, at))
        return found, True
    if file.format or ("TORCH_FN" in entry.words and entry.namespace == "aten"):
        message = "is registered with a function that this generated file does not define"
        return [finding("missing-kernel", "error", name, message, at)], False
    message = "its kernel is a lambda, or is defined in another file"
    return [finding("not-audited", "warning", name, message, at)], False
