"""Proving an install on its host: `doctor`, `check` and `bench`."""
