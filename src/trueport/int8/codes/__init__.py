"""The findings of the INT8 commands: how grave each is, why it matters, and what to do."""

from trueport.int8.codes import audit, calibration, lint, quantization, tuning

KINDS = calibration.KINDS | audit.KINDS | quantization.KINDS | lint.KINDS | tuning.KINDS
