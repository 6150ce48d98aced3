"""Reading a cache as an expert does: alone, beside its model, and against data."""
