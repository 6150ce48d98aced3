"""Drawing which sizes a search has seen to pass and to fail, in a bounded number of inputs."""

from collections.abc import Collection, Iterable

from trueport.check.search.space import Sizes, Space
from trueport.report.pictures import SizeMap

_MOST_INPUTS = 160
_DRAWN = "failed", "passed", "refused"


def map_sizes(
    space: Space, tried: Iterable[tuple[Sizes, str]], blamed: Collection[int] = ()
) -> SizeMap | None:
    """Of sizes with their verdicts. There is no map if they are all the same."""
    seen = list(dict.fromkeys(each for each in tried if each[1] in _DRAWN))
    if len({sizes for sizes, _ in seen}) < 2:
        return None

    def firsts(dimensions: Collection[int]) -> Iterable[tuple[Sizes, str]]:
        """One input for each verdict that the sizes of these dimensions have had."""
        found: dict[tuple[int | str, ...], tuple[Sizes, str]] = {}
        for sizes, verdict in seen:
            found.setdefault((verdict, *(sizes[at] for at in dimensions)), (sizes, verdict))
        return found.values()

    # Where there are too many, those stay that tell something new of a dimension.
    every = range(len(space.dimensions))
    groups = [*([at] for at in blamed), blamed, *([at] for at in every), every]
    kept = list(dict.fromkeys(each for group in groups for each in firsts(group)))[:_MOST_INPUTS]
    failed, passed, refused = (
        tuple(sorted(sizes for sizes, verdict in kept if verdict == wanted)) for wanted in _DRAWN
    )
    return SizeMap(
        dimensions=tuple(each.name for each in space.dimensions),
        example=space.example,
        blamed=tuple(sorted(blamed)),
        passed=passed,
        failed=failed,
        refused=refused,
        left_out=len(seen) - len(kept),
    )
