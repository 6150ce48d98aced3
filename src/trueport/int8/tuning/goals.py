"""How near the outputs must be, and how much of the work may be in float for that."""

from trueport.int8.tuning.options import Options
from trueport.int8.tuning.search import USUAL_RATIO
from trueport.onnx_graph.fidelity.judge import Judge

_USUAL_SHARE = 0.9  # of the multiply-adds that can be INT8
_ROTATIONS = 0.6  # of the others
_COSINE_GOAL = 0.995
_OFFSET_GOAL = 0.99  # where outputs are mostly a constant, which takes up codes
# A few numbers are mostly a decision. Margins that scatter about zero flip arccos(cosine) / pi of
# the time, which is 1% here.
_NARROW_GOAL = 0.9995


def least_score(options: Options, judge: Judge) -> float:
    """The judge has seen the float model's outputs."""
    if options.goal.least is not None:
        return options.goal.least
    if judge.steering:
        return judge.steering.goal
    if all(each.is_narrow for each in judge.outputs.values()):
        return _NARROW_GOAL
    return _OFFSET_GOAL if _is_offset(judge) else _COSINE_GOAL


def first_ratio(options: Options, judge: Judge) -> float:
    """Beside an offset, a miss of the default is a small error, so the first try is bolder."""
    is_eased = options.goal.least is None and not judge.steering and _is_offset(judge)
    return USUAL_RATIO / 2 if is_eased else USUAL_RATIO


def float_budget(options: Options, quantized: int, added: int, total: int) -> float:
    """The multiply-adds that may go back to float, of those that are `quantized` at first."""
    if options.min_int8_share is not None:
        return quantized - options.min_int8_share * total
    return quantized - _USUAL_SHARE * (quantized + added) * (options.goal.least is None)


def rotation_share(options: Options) -> float:
    return _ROTATIONS * (1 - max(_USUAL_SHARE, options.min_int8_share or 0))


def _is_offset(judge: Judge) -> bool:
    return all(
        not each.is_narrow and each.worst and each.score.signal > 2 * each.worst.signal
        for each in judge.outputs.values()
    )
