"""`int8 quantize --data`: measure a model, choose a recipe, and write the model from it."""
