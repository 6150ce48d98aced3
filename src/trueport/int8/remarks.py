"""What a run has to tell about its data."""

from trueport.int8.findings import Diagnostic, about, finding
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.messages import counted, listed


def of_data(dataset: Dataset) -> list[Diagnostic]:
    unreadable, ignored = list(dataset.unreadable), list(dataset.ignored)
    causes = listed([f"{name} ({cause})" for name, cause in dataset.unreadable.items()], 10)
    message = f"skipped {len(unreadable):,} of {counted(dataset.total or 0, 'image')}: {causes}"
    diagnostics = about("unreadable-image", unreadable, message)
    diagnostics += about("ignored-data", ignored, f"not used: {listed(ignored)}")
    if dataset.filling:
        message = f"repeated {counted(dataset.filling, 'sample')} to fill the model's fixed batch"
        diagnostics.append((finding("filled-batch", "the data", message), ()))
    return diagnostics
