"""The public functions. Each picks a source and settings, runs tasks, and builds a report."""
