"""How near a quantized model's tensors are to the float model's."""
