"""Reading the operators that a Python file defines, without running it."""
