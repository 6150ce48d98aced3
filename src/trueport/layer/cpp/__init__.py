"""The layer as C++."""
