"""A whole model on a backend, and the smallest part of it that differs from eager."""
