"""Holding each kernel of a C++ layer against its schema."""
