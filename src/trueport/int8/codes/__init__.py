"""The findings of each command: what each means, why it matters, and what to do."""
