"""What sdkpack keeps between runs."""
