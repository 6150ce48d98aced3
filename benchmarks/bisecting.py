"""`bisect` with and without a planted fault, against one plain compilation or export.

Each process starts with an empty compile cache. It needs `transformers`, and downloads two models.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FOLDER = Path(__file__).parent.resolve() / "models"
PLAIN = {
    "compile": "torch.compile(model)(*args, **kwargs)",
    "onnxruntime": "torch.onnx.export(model, args, kwargs=kwargs, dynamo=True)(*args, **kwargs)",
}
EXAMPLES = {
    "resnet": ("images", "networks.images(), {}"),
    "minilm": ("tokens", "(), networks.tokens()"),
}


def run(*words: str) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "TORCHINDUCTOR_CACHE_DIR": folder,
            "PYTHONPATH": str(FOLDER),
            "ORT_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *words], cwd=folder, env=environment, capture_output=True, text=True
        )
        if done.returncode and not done.stdout.endswith("skipped\n"):
            sys.exit(done.stderr)
        return time.perf_counter() - start, done.stdout


for model, (example, call) in EXAMPLES.items():
    for backend, port in PLAIN.items():
        setup = f"import networks, torch; model = networks.{model}(); args, kwargs = {call}"
        plain, _ = run("-c", f"{setup}\nwith torch.no_grad(): {port}")
        print(f"{model}, {backend}: plain {plain:.0f} s")
        specs = f"--model=networks:{model}", f"--example=networks:{example}"
        for planted in [[], ["--load=planted"]][: 1 + (model == "resnet")]:
            seconds, said = run(
                "-m", "trueport", "bisect", *specs, f"--backend={backend}", *planted
            )
            summary = re.findall(r"\d+ of the .*?\. |\d passed.*", said)[0]
            print(f"  {seconds:.0f} s, {seconds / plain:.1f} times that: {summary}", flush=True)
