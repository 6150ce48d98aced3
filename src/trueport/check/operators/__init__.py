"""From the names in a case and on the command line to two functions that can be called."""
