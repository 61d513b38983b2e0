"""Bundles, patches and prefixes. Standard library only."""
