"""The ATen calls inside the reference, where they leave a kernel a choice among equals."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from trueport.check.reference.answer import Answer, Key, Outputs
from trueport.check.reference.arithmetic import arithmetic_of
from trueport.errors import tolerating
from trueport.tensors.host import dense, differing, patched, same_bytes, snapshot, widen
from trueport.torch_private import Intercept, Overload, schema_of

# Operators that may pick any of several equal elements.
_SELECTING = {"sort", "topk", "kthvalue", "median", "nanmedian", "mode", "cummax", "cummin"}
# PyTorch documents that these pick the first, so only scores that were computed leave a choice.
_PICKING_THE_FIRST = {"max", "min", "argmax", "argmin"}
_POOLING = {
    f"{kind}max_pool{axes}d{suffix}": axes
    for axes in (2, 3)
    for kind, suffix in (("", "_with_indices"), ("adaptive_", ""))
}
_MATRIX_PRODUCT = re.compile("mm$|convolution|attention")
# Operators whose meaning includes the layout of their argument.
_ABOUT_LAYOUT = ("as_strided", "resize", "set_", "_reshape_alias", "is_set_to")
# PyTorch promises nothing for NaN or infinity in these, and some end the process.
_LAPACK = re.compile(r"_?linalg_(?!vector_norm|cross)|cholesky|geqrf|ormqr|triangular_solve")
# The positions of the results that hold vectors as columns, and their partners as rows.
_FACTORS = {
    "_linalg_svd": (0, 2),
    "_linalg_eigh": (1, None),
    "linalg_eig": (1, None),
    "linalg_qr": (0, 1),
}


@dataclass(frozen=True)
class Selection:
    """Indices into an axis of `source`, and the values that they pick."""

    source: torch.Tensor
    axis: int
    values: torch.Tensor
    indices: torch.Tensor
    is_permutation: bool  # no index may occur twice
    any_order: bool

    @property
    def shape(self) -> list[int]:
        """Of what is picked, with the axis kept."""
        shape = list(self.source.shape)
        shape[self.axis] = -1
        return shape

    def pick(self, indices: torch.Tensor) -> torch.Tensor | None:
        """What other indices pick, or None if they are not valid."""
        indices = indices.long().reshape(self.shape)
        if indices.min() < 0 or indices.max() >= self.source.shape[self.axis]:
            return None
        if self.is_permutation and (indices.sort(self.axis).values.diff(dim=self.axis) == 0).any():
            return None
        return self.source.gather(self.axis, indices)


# From the arguments, and a tensor like `self` that numbers its elements: where each value goes.
Route = Callable[[Mapping[str, Any], torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


def _scatter(given: Mapping[str, Any], places: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    index = given["index"]
    return places.gather(given["dim"], index), given["src"][tuple(map(slice, index.shape))]


_ROUTES: dict[str, Route] = {
    "scatter": _scatter,
    "index_put": lambda given, places: (
        torch.ops.aten.index(places, given["indices"]),
        given["values"],
    ),
    "index_copy": lambda given, places: (
        places.index_select(given["dim"], given["index"]),
        given["source"],
    ),
    "put": lambda given, places: (places.take(given["index"]).view(-1), given["source"].flatten()),
}


@dataclass(frozen=True)
class Collisions:
    """A scatter whose indices repeat. PyTorch documents that any one of the writes may win."""

    result: torch.Tensor
    places: torch.Tensor  # in the flat result, one for each of `values`
    values: torch.Tensor

    @classmethod
    def of(cls, name: str, given: Mapping[str, Any], result: Any) -> "Collisions | None":
        route = _ROUTES.get(name.removesuffix("_"))
        if route is None or given.get("accumulate") or given.get("reduce") or "value" in given:
            return None
        places, values = route(given, torch.arange(result.numel()).view(result.shape))
        places, values = (snapshot(x).view(-1) for x in torch.broadcast_tensors(places, values))
        if len(places.unique()) == len(places):
            return None
        return cls(snapshot(result), places, values.to(result.dtype))

    def settle(self, actual: torch.Tensor) -> torch.Tensor:
        """`actual`, with the reference's winner wherever another contender won."""
        won = ~differing(actual.view(-1)[self.places], self.values)
        fair = torch.zeros(actual.numel(), dtype=torch.bool).index_fill_(0, self.places[won], True)
        return patched(actual, fair.view(actual.shape), self.result)


@dataclass(frozen=True)
class Bases:
    """A decomposition whose vectors may have either sign, or any phase."""

    columns: torch.Tensor
    rows: torch.Tensor | None

    @classmethod
    def of(cls, operator: str, result: Any) -> "Bases | None":
        if operator not in _FACTORS:
            return None
        columns, rows = (None if at is None else result[at].clone() for at in _FACTORS[operator])
        return cls(columns, rows) if columns is not None and columns.numel() else None

    def turn(
        self, columns: torch.Tensor, rows: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Other factors with the phases of these. Their product does not change."""
        count = self.columns.shape[-1]
        if self.rows is not None:
            count = min(*self.columns.shape[-2:], *self.rows.shape[-2:])
        phases = (widen(columns).conj() * widen(self.columns)).sum(-2, keepdim=True)[..., :count]
        phases = torch.where(phases == 0, 1, phases.sgn())
        if rows is not None and self.rows is not None:
            rows = _turned(rows.mH, self.rows.mH, phases).mH.resolve_conj().contiguous()
        return _turned(columns, self.columns, phases), rows


def _turned(vectors: torch.Tensor, wanted: torch.Tensor, phases: torch.Tensor) -> torch.Tensor:
    """Vectors that have no partner may be any orthonormal basis of the space that is left."""
    count = phases.shape[-1]
    paired, rest = widen(vectors)[..., :count], widen(vectors)[..., count:]
    rest = rest @ (rest.mH @ widen(wanted)[..., count:])
    return torch.cat([paired * phases, rest], -1).to(vectors.dtype).contiguous()


class Trace:
    longest_sum = math.inf  # no one step adds up more terms; a saved trace does not know
    multiplies_matrices = False

    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self.selections: list[Selection] = []
        self.collisions: list[Collisions] = []
        self.bases: list[Bases] = []
        self.reads_layout = self.calls_lapack = False
        self.longest_sum = 1
        with tolerating("a trace of the reference"), Intercept(self._run):
            answer.again()

    def _run(self, operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = operator(*args, **kwargs)
        self._see(operator, args, kwargs, result)
        return result

    def _see(
        self, operator: Overload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
    ) -> None:
        schema = schema_of(operator)
        name = schema.name.removeprefix("aten::")
        given: dict[str, Any] = {each.name: each.default_value for each in schema.arguments}
        given |= dict(zip(given, args, strict=False)) | kwargs
        self.reads_layout |= name.startswith(_ABOUT_LAYOUT)
        self.multiplies_matrices |= bool(_MATRIX_PRODUCT.search(name))
        self.calls_lapack |= bool(_LAPACK.match(name))
        if not operator.is_view and torch.Tag.pointwise not in operator.tags:
            self.longest_sum = max(self.longest_sum, _most_terms(name, args, result))
        if collisions := Collisions.of(name, given, result):
            self.collisions.append(collisions)
        if bases := Bases.of(name, result):
            self.bases.append(bases)
        if name in ("argmax", "argmin") and args[0].dim():
            if given["dim"] is None:
                args, given["dim"] = (args[0].flatten(),), 0
            result = (torch.amax if name == "argmax" else torch.amin)(args[0], given["dim"]), result
        if not isinstance(result, tuple):
            return
        if name in _POOLING:
            source, axis = args[0].flatten(-_POOLING[name]), -1
        elif name in _SELECTING | _PICKING_THE_FIRST:
            source, axis = args[0], given["dim"]
        else:
            return
        if (name in _PICKING_THE_FIRST or given.get("stable")) and not self._is_computed(source):
            return
        if source.dim() and result[1].numel():
            values, indices = (each.clone() for each in result)
            distinct, any_order = name in ("sort", "topk"), not given.get("sorted", True)
            self.selections.append(
                Selection(source.clone(), axis, values, indices, distinct, any_order)
            )

    @property
    def leaves_a_choice(self) -> bool:
        return bool(self.selections or self.collisions or self.bases)

    def settle(self, outputs: Outputs) -> Outputs:
        """The kernel's outputs, with each fair choice among equals replaced by the reference's."""
        outputs = dict(outputs)
        for collisions in self.collisions:
            for key, each in self.answer.outputs.items():
                if same_bytes(each, collisions.result) and outputs[key].dtype == each.dtype:
                    outputs[key] = collisions.settle(outputs[key])
        for bases in self.bases:
            outputs |= self._turned(bases, outputs)
        for selection in self.selections:
            keys = [
                key for key, each in self.answer.outputs.items() if _equal(each, selection.indices)
            ]
            value_keys = [
                key for key, each in self.answer.outputs.items() if _equal(each, selection.values)
            ]
            for key in keys:
                picked = selection.pick(outputs[key]) if key not in value_keys[:1] else None
                if picked is not None and self._as_good(selection, picked):
                    # Values in another order must be in the order of their own indices.
                    if selection.any_order and not all(
                        self._close(selection, outputs[each], picked) for each in value_keys
                    ):
                        continue
                    outputs[key] = self.answer.outputs[key].to(outputs[key].dtype)
            for key in value_keys if selection.any_order else ():
                ranks = selection.values.argsort(selection.axis).argsort(selection.axis)
                outputs[key] = (
                    outputs[key].sort(selection.axis).values.gather(selection.axis, ranks)
                )
        return outputs

    def _turned(self, bases: Bases, outputs: Outputs) -> Outputs:
        def key_of(factor: torch.Tensor | None) -> Key | None:
            if factor is None:
                return None
            known = self.answer.outputs.items()
            return next((key for key, each in known if _equal(each, factor)), None)

        columns, rows = key_of(bases.columns), key_of(bases.rows)
        if not columns or (bases.rows is not None and not rows):
            return {}
        turned = bases.turn(outputs[columns], outputs[rows] if rows else None)
        pairs = zip((columns, rows), turned, strict=True)
        return {key: each for key, each in pairs if key and each is not None}

    def _as_good(self, selection: Selection, picked: torch.Tensor) -> bool:
        wanted = selection.values.reshape(picked.shape)
        if selection.any_order:
            picked, wanted = (each.sort(selection.axis).values for each in (picked, wanted))
        return self._close(selection, picked, wanted)

    def _close(self, selection: Selection, first: torch.Tensor, second: torch.Tensor) -> bool:
        """Scores that were computed on the way, and not given, may tie after another rounding."""
        source = selection.source
        if not source.is_floating_point():
            return torch.equal(first, second)
        slack = 0.0
        if self._is_computed(source):
            stated = arithmetic_of(source.dtype, self.answer.problem.precision).operand
            slack = max(4 * torch.finfo(source.dtype).eps, 2 * stated)
        # A score near zero is the difference of terms as large as the other scores.
        usual = widen(source).abs().nan_to_num(0, 0, 0).median(selection.axis, True).values
        first, second = (widen(each).reshape(selection.shape) for each in (first, second))
        near = (first - second).abs() <= slack * (second.abs().nan_to_num(0, 0, 0) + 2 * usual)
        return bool((near | (first == second) | (first.isnan() & second.isnan())).all())

    def _is_computed(self, source: torch.Tensor) -> bool:
        """Whether it holds other magnitudes than those of the inputs, and of masks."""
        if not source.is_floating_point():
            return False
        inputs = self.answer.inputs
        if any(same_bytes(dense(source).view(-1), each.view(-1)) for each in inputs):
            return False
        given = [torch.zeros(1), *(widen(each).abs().view(-1) for each in inputs)]
        sizes = widen(source).abs().nan_to_num(0, 0, 0)
        return not torch.isin(sizes, torch.cat(given)).all()


def _most_terms(name: str, args: tuple[Any, ...], result: Any) -> float:
    """An axis of an operand, what a step shrinks that by, or the window of a convolution."""
    operands = [each for each in args if isinstance(each, torch.Tensor) and each.numel()]
    results = result if isinstance(result, tuple | list) else [result]
    counts = [each.numel() for each in results if isinstance(each, torch.Tensor) and each.numel()]
    terms = [max([each.numel() / min(counts), *each.shape]) for each in operands if counts]
    if name.startswith("convolution"):
        terms += [each.numel() / min(each.shape[:2]) for each in operands[1:2]]
    return max(terms, default=1)


def _equal(output: torch.Tensor, traced: torch.Tensor) -> bool:
    """Whether an output is the traced tensor, perhaps cast, as indices are to int32."""
    if output.shape != traced.shape or output.is_floating_point() != traced.is_floating_point():
        return False
    return same_bytes(output, dense(traced.to(output.dtype)))
