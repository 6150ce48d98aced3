"""Other inputs for a problem."""
