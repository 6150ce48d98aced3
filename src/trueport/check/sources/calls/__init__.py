"""Calls of operators that were seen with real tensors, and not drawn from a case."""
