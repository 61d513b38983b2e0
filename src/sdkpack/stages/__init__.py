"""The steps of a build. Each takes values and returns values; none imports another."""
