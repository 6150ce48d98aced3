"""Calling the kernel between guards, reading the memory back, and describing what is wrong."""
