"""How near a narrow model's tensors are to the float model's."""
