"""Running a kernel's intermediate code with NumPy, many programs at once, and watching it."""
