"""Learning which inputs are legal, from the example and from what the reference does near it."""
