"""From statistics to ranges: the table of methods."""

from trueport.errors import InputError
from trueport.int8.methods import entropy, mse, percentile
from trueport.int8.methods.base import Method

METHODS: dict[str, Method] = {
    "mse": mse.METHOD,
    "minmax": Method(lambda tensor: tensor.peak),
    "percentile": percentile.method(),
    "entropy": entropy.METHOD,
    "tensorrt": entropy.TENSORRT,
}


def find_method(name: str, percent: float | None = None) -> Method:
    if name not in METHODS:
        raise InputError(f"--method: {name!r} is not one of {', '.join(METHODS)}")
    if percent is None:
        return METHODS[name]
    if name != "percentile":
        raise InputError("--percentile: needs --method percentile")
    if not 50 <= percent <= 100:
        raise InputError(f"--percentile: must be from 50 to 100, such as 99.99, not {percent:g}")
    return percentile.method(percent)
