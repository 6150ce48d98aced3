"""`sweep`: the probes with no case file. Sources yield sample calls, and each is examined."""
