"""What a run has to tell about its data."""

from trueport.int8.findings import Concern, about, finding
from trueport.onnx_graph.data.dataset import Dataset
from trueport.onnx_graph.messages import counted, listed


def of_data(dataset: Dataset) -> list[Concern]:
    unreadable, ignored = list(dataset.unreadable), list(dataset.ignored)
    causes = listed([f"{name} ({cause})" for name, cause in dataset.unreadable.items()], 10)
    message = f"skipped {len(unreadable):,} of {counted(dataset.total or 0, 'image')}: {causes}"
    concerns = about("unreadable-image", unreadable, message)
    concerns += about("ignored-data", ignored, f"not used: {listed(ignored)}")
    if dataset.filling:
        message = f"repeated {counted(dataset.filling, 'sample')} to fill the model's fixed batch"
        concerns.append((finding("filled-batch", "the data", message), ()))
    return concerns
