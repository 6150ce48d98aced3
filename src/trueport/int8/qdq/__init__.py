"""Q/DQ models: writing one from a plan, and reading one that any tool wrote."""
