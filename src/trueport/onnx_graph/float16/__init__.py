"""From FP32 to FP16 or BF16: measure, find the hazards, plan the repairs, convert, and emulate."""
