"""COCO's average precision for a DETR whose images were stretched to its input."""

import contextlib
import io
from pathlib import Path

import numpy as np


def average_precision(
    annotations: Path, names: list[str], logits: np.ndarray, boxes: np.ndarray
) -> float:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    powers = np.exp(logits - logits.max(-1, keepdims=True))
    chances = (powers / powers.sum(-1, keepdims=True))[..., :-1]  # the last class is "no object"
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(annotations)
        truth.dataset.setdefault("info", {})
        images = {each["file_name"]: each for each in truth.imgs.values()}
        found = []
        for name, rows, places in zip(names, chances, boxes, strict=True):
            image = images[name]
            pixels = places * ([image["width"], image["height"]] * 2)
            for row, (x, y, width, height) in zip(rows, pixels, strict=True):
                box = [x - width / 2, y - height / 2, width, height]
                label = {"category_id": int(row.argmax()), "score": float(row.max())}
                found.append({"image_id": image["id"], "bbox": box, **label})
        scorer = COCOeval(truth, truth.loadRes(found), "bbox")
        scorer.params.imgIds = [images[name]["id"] for name in names]
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return float(scorer.stats[0])
