"""ONNX Runtime's calibrator on every float tensor. Takes MODEL IMAGES METHOD SCRATCH.

It is fed four images at a time, since its histogram methods keep all that they are given.
"""

import os
import sys
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from int8_inference import sample
from onnxruntime.quantization import CalibrationMethod, create_calibrator

METHODS = {
    "minmax": (CalibrationMethod.MinMax, {}),
    "percentile": (CalibrationMethod.Percentile, {}),
    "entropy": (CalibrationMethod.Entropy, {"num_bins": 2048}),
}


def main(model: str, images: str, name: str, scratch: str) -> None:
    method, extra = METHODS[name]
    # A link, because the calibrator writes a file beside its model.
    link = Path(scratch, f"{name}.onnx")
    link.symlink_to(Path(model).resolve())
    calibrator = create_calibrator(
        link,
        augmented_model_path=str(Path(scratch, "augmented.onnx")),
        calibrate_method=method,
        extra_options={"symmetric": True, **extra},
    )
    (target,) = calibrator.infer_session.get_inputs()
    paths = iter(sorted(Path(images).glob("*.jpg")))
    while feeds := [{target.name: sample(path, target.shape)} for path in islice(paths, 4)]:
        calibrator.collect_data(SimpleNamespace(get_next=[None, *feeds].pop))
    print(len(calibrator.compute_data().keys()), "ranges")


if __name__ == "__main__":
    main(*sys.argv[1:])
