"""Recipes; docs/recipes.md describes them."""
