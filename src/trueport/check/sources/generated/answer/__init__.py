"""What runs in an answer's own process."""
