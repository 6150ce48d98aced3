"""The ATen calls inside the reference, where they leave a kernel a choice."""

import re
from typing import Any

import torch

from trueport.check.reference.answer import Answer, Key, Outputs
from trueport.check.reference.ties import Bases, Collisions, Selection
from trueport.errors import tolerating
from trueport.tensors.host import dense, same_bytes, widen
from trueport.torch_private import Intercept, Overload, schema_of

# Operators that may pick any of several equal elements. `max`, `min`, `argmax` and `argmin` are
# not among them: PyTorch documents that they pick the first.
_SELECTING = {"sort", "topk", "kthvalue", "median", "nanmedian", "mode", "cummax", "cummin"}
_POOLING = {
    f"{kind}max_pool{axes}d{suffix}": axes
    for axes in (2, 3)
    for kind, suffix in (("", "_with_indices"), ("adaptive_", ""))
}
# Operators whose meaning includes the layout of their argument.
_ABOUT_LAYOUT = ("as_strided", "resize", "set_", "_reshape_alias", "is_set_to")
# PyTorch promises nothing for NaN or infinity in these, and some end the process.
_LAPACK = re.compile(r"_?linalg_(?!vector_norm|cross)|cholesky|geqrf|ormqr|triangular_solve")


class Trace:
    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self.selections: list[Selection] = []
        self.collisions: list[Collisions] = []
        self.bases: list[Bases] = []
        self.reads_layout = self.calls_lapack = False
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
        self.calls_lapack |= bool(_LAPACK.match(name))
        if collisions := Collisions.of(name, given, result):
            self.collisions.append(collisions)
        if bases := Bases.of(name, result):
            self.bases.append(bases)
        if not isinstance(result, tuple) or given.get("stable"):
            return
        if name in _POOLING:
            source, axis = args[0].flatten(-_POOLING[name]), -1
        elif name in _SELECTING:
            source, axis = args[0], given["dim"]
        else:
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
        flat = source.contiguous().view(-1)
        given = any(same_bytes(flat, each.view(-1)) for each in self.answer.inputs)
        slack = 0.0 if given else 4 * torch.finfo(source.dtype).eps
        return torch.allclose(widen(first), widen(second), rtol=slack, atol=0, equal_nan=True)


def _equal(output: torch.Tensor, traced: torch.Tensor) -> bool:
    """Whether an output is the traced tensor, perhaps cast, as indices are to int32."""
    if output.shape != traced.shape or output.is_floating_point() != traced.is_floating_point():
        return False
    return same_bytes(output, dense(traced.to(output.dtype)))
