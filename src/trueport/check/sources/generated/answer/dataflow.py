"""Which of a call's steps feed its outputs: PyTorch's operators, or the answer's own kernels.

Each storage has an origin: a set of steps, as the bits of an integer.
"""

import zlib
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from trueport.backends.triton.log import Launch
from trueport.check.sources.generated.requests import Provenance
from trueport.check.sources.generated.sizes.work import takes_only_a_shape, work_of
from trueport.tensors.arguments import leaves_of
from trueport.tensors.host import PACKED, dense, has_memory, view_of
from trueport.torch_private import Overload, outside_modes, schema_of

_INPUTS, _KERNEL, _DECOY, _NOVELTY = 1, 2, 4, 8  # the last is a kernel that does more than copy
_FIRST_OPERATOR = 4  # the bit after those
_MOST_KEPT = 8  # of PyTorch's results
_ROUNDING = 2.0**-19
_REPLACING = "copy_", "fill_", "zero_"


class Dataflow:
    """`run` is for an `Intercept`, and `launched` for each launch.

    Without `sees_kernels`, as on a device, a kernel is whatever changes memory between operators.
    """

    def __init__(
        self,
        inputs: Sequence[torch.Tensor],
        decoys: Sequence[torch.Tensor],
        sees_kernels: bool = True,
    ) -> None:
        self._origins = dict.fromkeys(map(_storage, inputs), _INPUTS)
        self._origins |= dict.fromkeys(map(_storage, decoys), _DECOY)
        self._steps: list[tuple[str, int]] = []  # each operator that computes, and its work
        self._lengths = {each.numel() for each in decoys}
        self._torch_results = deque[torch.Tensor](maxlen=_MOST_KEPT)  # as long as an output
        self._known = set(map(_checksum, _tensors(list(inputs)))) if sees_kernels else set()
        self._in_numbers = 0  # the origins of what kernels made and Python has read
        self._checksums: dict[int, int] | None = None if sees_kernels else {}
        self._launched = 0  # the origins of the launches inside an operator
        self.has_touched_decoy = False

    def run(self, operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = _tensors((args, kwargs))
        self._notice_changes(given)
        self._launched = 0
        result = operator(*args, **kwargs)
        name, written = operator.overloadpacket.__name__, _written(operator, args, kwargs)
        if takes_only_a_shape(operator):
            given = []
        elif written and _is_whole(written[0]) and (name in _REPLACING or "out" in kwargs):
            del given[max(at for at, each in enumerate(given) if each is written[0])]
        origin = self._origin(given) | self._launched
        if name == "_local_scalar_dense" and origin & _KERNEL:
            self._in_numbers |= origin
        elif name == "lift_fresh" or any(isinstance(each, float) for each in args):
            origin = self._in_numbers | (0 if name == "lift_fresh" else origin)
        if (operator.is_view and name != "lift_fresh") or name == "set_":
            return result
        if not self._launched and (work := work_of(operator, args, result)):
            origin |= 1 << (_FIRST_OPERATOR + len(self._steps))
            self._steps.append((name, work))
        for each in (*written, *_tensors(result)):
            self._origins[_storage(each)] = origin
            self._remember(each, origin)
        return result

    def launched(self, launch: Launch) -> None:
        origin = _KERNEL | self._origin(launch.read) | _NOVELTY * (not self._is_a_copy(launch))
        self._launched |= origin
        for each in launch.written:
            self._origins[_storage(each)] = origin | self._origins.get(_storage(each), 0)
        # A kernel whose stores are all masked is faulty, and no pretence.
        for each in () if launch.written else launch.tensors:
            self._origins[_storage(each)] = _INPUTS | origin | self._origin([each])

    def provenance(self, outputs: Sequence[torch.Tensor]) -> Provenance:
        outputs = _tensors(list(outputs))
        self._notice_changes(outputs)
        origin, works = self._origin(outputs), Counter[str]()
        for at, (name, work) in enumerate(self._steps, _FIRST_OPERATOR):
            if origin >> at & 1:
                works[name] += work
        own = [each for each in outputs if self._origin([each]) & _KERNEL]
        only_copies = not origin & _NOVELTY and bool(works or not origin & _INPUTS)
        return Provenance(
            has_kernel=bool(own),
            has_inputs=bool(origin & _INPUTS),
            is_for_show=only_copies or all(map(self._is_torch_result, own)),
            operators=tuple(name for name, _ in works.most_common()),
            work=works.total(),
        )

    def _is_a_copy(self, launch: Launch) -> bool:
        """Whether all that it wrote was there before."""
        written = {_storage(each) for each in launch.written}
        self._known |= {_checksum(each) for each in launch.read if _storage(each) not in written}
        checksums = set(map(_checksum, launch.written))
        is_copy = bool(launch.read and checksums) and checksums <= self._known
        self._known |= checksums
        return is_copy

    def _is_torch_result(self, output: torch.Tensor) -> bool:
        values = _values(output)
        with outside_modes():
            sizes = values.abs()
            slack = _ROUNDING * (sizes + sizes.mean())
            alike = (each for each in self._torch_results if each.shape == values.shape)
            return any(bool(((values - each).abs() <= slack).all()) for each in alike)

    def _origin(self, tensors: Iterable[torch.Tensor]) -> int:
        origin = 0
        for each in tensors:
            origin |= self._origins.get(_storage(each), 0)
        self.has_touched_decoy |= bool(origin & _DECOY)
        return origin

    def _remember(self, tensor: torch.Tensor, origin: int) -> None:
        is_computed = origin >> _FIRST_OPERATOR and origin & _INPUTS and not origin & _NOVELTY
        if is_computed and tensor.numel() in self._lengths:
            self._torch_results.append(_values(tensor))
        if self._checksums is not None:
            self._checksums[_storage(tensor)] = _sum_of_storage(tensor)
        elif origin & _INPUTS:
            self._known.add(_checksum(tensor))

    def _notice_changes(self, tensors: Iterable[torch.Tensor]) -> None:
        if self._checksums is None:
            return
        for each in (one for one in tensors if _storage(one) in self._checksums):
            before, now = self._checksums[_storage(each)], _sum_of_storage(each)
            if before != now:
                self._checksums[_storage(each)] = now
                self._origins[_storage(each)] |= _KERNEL | _NOVELTY | _INPUTS


def _tensors(value: Any) -> list[torch.Tensor]:
    leaves = (each for each in leaves_of(value) if isinstance(each, torch.Tensor))
    return [each for each in leaves if has_memory(each) and each.numel()]


def _written(
    operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[torch.Tensor]:
    parameters = schema_of(operator).arguments
    values = dict(zip((each.name for each in parameters), args, strict=False)) | kwargs
    names = (each.name for each in parameters if each.alias_info and each.alias_info.is_write)
    return _tensors([values.get(name) for name in names])


def _storage(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _is_whole(tensor: torch.Tensor) -> bool:
    return tensor.nbytes >= tensor.untyped_storage().nbytes()


def _checksum(tensor: torch.Tensor) -> int:
    with outside_modes():
        return zlib.crc32(dense(tensor).reshape(-1).view(torch.uint8).numpy().data)


def _values(tensor: torch.Tensor) -> torch.Tensor:
    """A copy, on the host."""
    with outside_modes():
        values = dense(tensor).reshape(-1)
        if values.dtype == PACKED:
            values = values.view(torch.uint8)
        return values.to(torch.complex64 if values.is_complex() else torch.float32, copy=True)


def _sum_of_storage(tensor: torch.Tensor) -> int:
    size = tensor.untyped_storage().nbytes()
    dtype = torch.uint8 if size % 4 else torch.int32
    with outside_modes():
        return int(view_of(tensor, dtype, 0, [size // dtype.itemsize], [1]).sum())
