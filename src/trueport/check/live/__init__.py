"""`record` and `watch`: the calls of a running program."""
