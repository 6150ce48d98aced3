"""Running cases in processes that may crash or hang."""
