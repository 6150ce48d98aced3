"""ONNX Runtime's calibrator on every float tensor. Takes MODEL IMAGES METHOD SCRATCH.

It is fed four images at a time, since its histogram methods keep all that they are given.
"""

import os
import sys
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
from onnxruntime.quantization import CalibrationMethod, create_calibrator
from PIL import Image, ImageOps

METHODS = {
    "minmax": (CalibrationMethod.MinMax, {}),
    "percentile": (CalibrationMethod.Percentile, {}),
    "entropy": (CalibrationMethod.Entropy, {"num_bins": 2048}),
}


def sample(path: Path, shape: list[int]) -> np.ndarray:
    pixels = np.asarray(ImageOps.fit(Image.open(path).convert("RGB"), (shape[3], shape[2]))) / 255
    normalised = (pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return normalised.transpose(2, 0, 1)[None].astype(np.float32, order="C")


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
