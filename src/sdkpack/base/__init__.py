"""Plumbing that every part uses. Standard library only, plus zstd's backport before 3.14."""
