"""Self-installing bundles for Linux and Windows, and patches between bundles."""
