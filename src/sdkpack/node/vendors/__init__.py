"""What `doctor` and `bench` know of each vendor that a recipe cannot say."""
