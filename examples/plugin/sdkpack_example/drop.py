"""A source: files in the folder that EXAMPLE_DROP names."""

import os
from pathlib import Path

from sdkpack.model import Blob, Source


class DropSource(Source):
    def url(self, blob: Blob) -> str:
        return Path(os.environ.get("EXAMPLE_DROP", "."), blob.address).absolute().as_uri()
