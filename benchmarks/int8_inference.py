"""The least that any calibrator must do: run the float model on each image. Takes MODEL IMAGES."""

import os
import sys
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
from onnxruntime import InferenceSession
from PIL import Image, ImageOps


def sample(path: Path, shape: list[int]) -> np.ndarray:
    pixels = np.asarray(ImageOps.fit(Image.open(path).convert("RGB"), (shape[3], shape[2]))) / 255
    normalised = (pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return normalised.transpose(2, 0, 1)[None].astype(np.float32, order="C")


def main(model: str, images: str) -> None:
    session = InferenceSession(model, providers=["CPUExecutionProvider"])
    (target,) = session.get_inputs()
    for path in sorted(Path(images).glob("*.jpg")):
        session.run(None, {target.name: sample(path, target.shape)})


if __name__ == "__main__":
    main(*sys.argv[1:])
