"""A packaged tree, and the conda packages and channels that hold one. Standard library only."""
