"""ATK's YAML designs, and their expansion into cases."""
