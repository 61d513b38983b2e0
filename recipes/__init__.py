"""Recipes; docs/formats.md describes them."""
