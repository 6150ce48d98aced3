"""Where a range stops being believable."""

from trueport.int8.ranges.model import STEPS

SMALLEST_FULL_RANGE = 2.0**-95 * STEPS  # the scale 10000000, the first with eight digits
ABSURD_ABOVE = 1e8  # no activation of a trained model; masks of -1e9 and less are beyond it
ABSURD_BELOW = 1e-8
CLIPPED_SOFTMAX = 0.5
FP16_MAX = 65504.0
