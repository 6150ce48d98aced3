"""From what was measured to the choices of a recipe."""
