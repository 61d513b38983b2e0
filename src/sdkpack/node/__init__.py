"""Testing an install on its node: `doctor`, `check` and `bench`. Standard library only."""
