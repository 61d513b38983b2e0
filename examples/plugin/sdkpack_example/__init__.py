"""An example plugin for sdkpack."""
