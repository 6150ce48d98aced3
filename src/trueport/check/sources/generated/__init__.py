"""Generated answers to a benchmark's problems, for `judge`."""
