"""ATK's plugins, and the `atk.*` names that they import. Nothing here imports torch."""
