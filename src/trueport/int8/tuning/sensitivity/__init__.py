"""The pass over the data: what each layer reads, and how much the outputs depend on it."""
