"""A case of a file: its names are resolved, and its tensors are drawn."""
