"""From a recipe to a model. Nothing here needs data."""
