"""For each fault that is not one of values: the lines before the call, and the assertion after."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from trueport.check.scripts.literals import UnspellableError
from trueport.check.scripts.reproduction import Reproduction, once, tensor_source
from trueport.tensors.host import is_inexact, same_bytes, share_memory

Item = TypeVar("Item")
Demonstration = Callable[[Reproduction, list[str]], tuple[list[str], str]]


def demonstration_for(repro: Reproduction) -> Demonstration | None:
    """None for a fault that takes the reference to show."""
    if repro.code == "unwritten-output" and not repro.oracle.problem.excuses_unwritten:
        return _never_written
    return _overwritten if repro.cause == "overwrites" else _BY_CODE.get(repro.code)


def _stray_write(repro: Reproduction, names: list[str]) -> tuple[list[str], str]:
    if not repro.call or not repro.call.damage:  # in the kernel's own result, which has no buffer
        raise UnspellableError
    slot = min(repro.call.damage)
    geometry, name = repro.geometries[slot], names[slot]
    if geometry.storage is not None:
        raise UnspellableError
    before = [
        f"outside = torch.ones({name}_buffer.shape, dtype=torch.bool)",
        f"{repro.view('outside', slot)}{once(geometry)}.fill_(False)",
        f"before = {name}_buffer.cpu()[outside].view(torch.uint8)",
    ]
    return before, (
        f"assert torch.equal({name}_buffer.cpu()[outside].view(torch.uint8), before), "
        f'"memory outside {name} has changed"'
    )


def _undeclared_write(repro: Reproduction, names: list[str]) -> tuple[list[str], str]:
    assert repro.call
    changed, declared = _changed(repro), repro.oracle.problem.contract.writes
    slot = _first(at for at in (*changed, *repro.call.bumped) if at not in declared)
    name = names[slot]
    if slot not in changed:
        check = f'assert {name}._version == version, "{name} was written"'
        return [f"version = {name}._version"], check
    return [f"before = {name}.clone()"], f'assert torch.equal({name}, before), "{name} has changed"'


def _missing_bump(repro: Reproduction, names: list[str]) -> tuple[list[str], str]:
    assert repro.call
    name = names[_first(at for at in _changed(repro) if at not in repro.call.bumped)]
    return [
        f"version = {name}._version"
    ], f'assert {name}._version != version, "{name} was written unnoticed"'


def _alias(repro: Reproduction, names: list[str]) -> tuple[list[str], str]:
    assert repro.call
    call, declared = repro.call, repro.oracle.problem.contract.aliases
    place, slot = _first(
        (place, slot)
        for place, result in enumerate(call.results)
        for slot, operand in enumerate(call.operands)
        if share_memory(result, operand)
        and (repro.code == "untracked-view" or slot not in declared)
    )
    result, name = f"result{repro.pick(place)}", names[slot]
    if repro.code == "untracked-view":
        write = f"version = {name}._version\n{result}.zero_()\n"
        return [], f'{write}assert {name}._version != version, "{name} was written unnoticed"'
    same = f"{result}.untyped_storage().data_ptr() != {name}.untyped_storage().data_ptr()"
    return [], f'assert {same}, "the result shares memory with {name}"'


def _never_written(repro: Reproduction, names: list[str]) -> tuple[list[str], str]:
    """For an operator that is its own reference. New integers are the largest, and not NaN."""
    found = repro.evidence
    if not (found and found.key) or found.actual is None:
        raise UnspellableError
    place = found.key.position
    tensor = names[place] if found.key.is_operand else f"result{repro.pick(place)}"
    element = f"{tensor}[{found.evidence()['index']}]"
    if found.key.is_operand:
        before, is_stale = [f"before = {element}.clone()"], f"{element} == before"
    elif is_inexact(found.actual):
        before, is_stale = [], f"{element}.isnan()"
    else:
        before, is_stale = [], f"{element} == torch.iinfo({tensor}.dtype).max"
    return before, f'assert not {is_stale}, "{element} was never written"'


def _overwritten(repro: Reproduction, names: list[str]) -> tuple[list[str], str]:
    key = repro.evidence and repro.evidence.key
    if not key or key.is_operand:
        raise UnspellableError
    pairs = zip(repro.oracle.problem.arguments.draw(1), names, strict=True)
    others = ", ".join(f"{tensor_source(each)}.to({name}.device)" for each, name in pairs)
    before = [f"actual = kernel({others}){repro.pick(key.position)}", "before = actual.clone()"]
    return before, 'assert torch.equal(actual, before), "a later call has changed the result"'


def _changed(repro: Reproduction) -> list[int]:
    assert repro.call
    pairs = enumerate(zip(repro.oracle.inputs, repro.call.values, strict=True))
    return [slot for slot, (before, after) in pairs if not same_bytes(before, after)]


def _first(items: Iterator[Item]) -> Item:
    for item in items:
        return item
    raise UnspellableError


_BY_CODE: dict[str, Demonstration] = {
    "out-of-bounds-write": _stray_write,
    "undeclared-write": _undeclared_write,
    "missing-version-bump": _missing_bump,
    "undeclared-alias": _alias,
    "untracked-view": _alias,
}
