"""From files or Python objects to batches that a model takes."""
