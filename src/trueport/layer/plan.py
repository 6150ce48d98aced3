"""What the layer must do for one operator. Both back ends and the audit work from this."""

from collections.abc import Iterable
from dataclasses import dataclass

from trueport.layer.aten import known_options
from trueport.layer.options import Options
from trueport.schema import Argument, Schema

# The autograd keys on which a composite kernel can be made to fall through to the layer.
AUTOGRAD_KEYS = tuple(
    f"Autograd{backend}" for backend in ("CPU", "CUDA", "XPU", "MPS", "HPU", "PrivateUse1")
)


@dataclass(frozen=True)
class View:
    """A result that may share memory with an argument. Both are given by position."""

    result: int
    base: int


@dataclass(frozen=True)
class Plan:
    schema: Schema
    options: Options
    writes: tuple[int, ...]
    views: tuple[View, ...]
    # For each result, the written argument that it hands back, if it is one.
    handed_back: tuple[int | None, ...]

    @property
    def has_work(self) -> bool:
        return bool(self.writes or self.views)

    @property
    def is_differentiable(self) -> bool:
        return "non-differentiable" not in self.options

    @property
    def always_replays(self) -> bool:
        return "changes-dtype" in self.options

    @property
    def is_multi_output(self) -> bool:
        results = {view.result for view in self.views}
        return len(results) > 1 or any(self.schema.results[at].type.holds_list for at in results)

    @property
    def falls_through(self) -> bool:
        return "fallthrough" in self.options and self.schema.is_composite is not False

    @property
    def unreturned_writes(self) -> list[int]:
        """PyTorch's own kernels go by the results, and so miss these."""
        return [position for position in self.writes if position not in self.handed_back]

    def names(self, positions: Iterable[int]) -> str:
        return ", ".join(self.schema.arguments[position].name for position in positions)


def make_plan(schema: Schema, words: Iterable[str] = ()) -> Plan:
    options = Options(tuple(dict.fromkeys([*known_options(schema), *words])))
    tensors = {at: arg for at, arg in enumerate(schema.arguments) if arg.type.holds_tensors}
    writes = [at for at, arg in tensors.items() if arg.is_written or arg.name in options.writes]
    views, handed_back = [], []
    for position, result in enumerate(schema.results):
        bases = [at for at, arg in tensors.items() if may_alias(result, arg)]
        written = [at for at in bases if result.is_written and tensors[at].is_written]
        # Several destinations may share one set; they then come back in order.
        handed_back.append(next((at for at in [*written, None] if at not in handed_back), None))
        if result.type.holds_tensors and not written:
            views += [View(position, base) for base in bases]
    return Plan(schema, options, tuple(writes), tuple(views), tuple(handed_back))


def may_alias(result: Argument, argument: Argument) -> bool:
    return bool(result.alias_sets & argument.alias_sets)
