"""For each fault that is not one of values: the lines before the call, and the assertion after."""

from collections.abc import Iterator
from typing import TypeVar

from trueport.check.shrinking.callees import UnspellableError
from trueport.check.shrinking.scene import Scene, once
from trueport.check.tensors import same_bytes, share_memory

Item = TypeVar("Item")


def _stray_write(scene: Scene, names: list[str]) -> tuple[list[str], str]:
    if not scene.call or not scene.call.damage:  # in the kernel's own result, which has no buffer
        raise UnspellableError
    slot = min(scene.call.damage)
    geometry, name = scene.geometries[slot], names[slot]
    if geometry.storage is not None:
        raise UnspellableError
    before = [
        f"outside = torch.ones({name}_buffer.shape, dtype=torch.bool)",
        f"{scene.view('outside', slot)}{once(geometry)}.fill_(False)",
        f"before = {name}_buffer.cpu()[outside].view(torch.uint8)",
    ]
    return before, (
        f"assert torch.equal({name}_buffer.cpu()[outside].view(torch.uint8), before), "
        f'"memory outside {name} has changed"'
    )


def _undeclared_write(scene: Scene, names: list[str]) -> tuple[list[str], str]:
    assert scene.call
    slot = _first(at for at in _changed(scene) if at not in scene.oracle.plan.contract.writes)
    name = names[slot]
    return [f"before = {name}.clone()"], f'assert torch.equal({name}, before), "{name} has changed"'


def _missing_bump(scene: Scene, names: list[str]) -> tuple[list[str], str]:
    assert scene.call
    name = names[_first(at for at in _changed(scene) if at not in scene.call.bumped)]
    return [
        f"version = {name}._version"
    ], f'assert {name}._version != version, "{name} was written unnoticed"'


def _alias(scene: Scene, names: list[str]) -> tuple[list[str], str]:
    assert scene.call
    call, declared = scene.call, scene.oracle.plan.contract.aliases
    place, slot = _first(
        (place, slot)
        for place, result in enumerate(call.results)
        for slot, operand in enumerate(call.operands)
        if share_memory(result, operand)
        and (scene.code == "untracked-view" or slot not in declared)
    )
    result, name = f"result{scene.pick(place)}", names[slot]
    if scene.code == "untracked-view":
        write = f"version = {name}._version\n{result}.zero_()\n"
        return [], f'{write}assert {name}._version != version, "{name} was written unnoticed"'
    same = f"{result}.untyped_storage().data_ptr() != {name}.untyped_storage().data_ptr()"
    return [], f'assert {same}, "the result shares memory with {name}"'


def _changed(scene: Scene) -> list[int]:
    assert scene.call
    pairs = enumerate(zip(scene.oracle.inputs, scene.call.values, strict=True))
    return [slot for slot, (before, after) in pairs if not same_bytes(before, after)]


def _first(items: Iterator[Item]) -> Item:
    for item in items:
        return item
    raise UnspellableError


DEMONSTRATIONS = {
    "out-of-bounds-write": _stray_write,
    "undeclared-write": _undeclared_write,
    "missing-version-bump": _missing_bump,
    "undeclared-alias": _alias,
    "untracked-view": _alias,
}
