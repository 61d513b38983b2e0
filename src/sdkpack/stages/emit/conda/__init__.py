"""conda packages: written by sdkpack, exported as a recipe, or built by conda-build."""
