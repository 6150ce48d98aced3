"""What the reference says a kernel should give, and how sure that is."""
