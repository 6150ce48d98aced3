"""The one runner, and its workers: in this process, forked from a server, or on Ray."""
