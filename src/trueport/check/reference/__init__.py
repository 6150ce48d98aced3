"""The reference's answer, its run in fp64, and where a kernel is free to differ from it."""
