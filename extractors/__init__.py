"""Built-in extractors. They use only `sdkpack.model`, as any plugin does."""
