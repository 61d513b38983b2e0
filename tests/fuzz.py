"""Coverage-guided fuzzing, outside CI. Needs `pip install atheris`.

python tests/fuzz.py TARGET FOLDER [-max_total_time=60 and other options of libFuzzer]

The targets are in support/parsers.py. FOLDER keeps the corpus, and any input that fails.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sdkpack"]):
    from support.parsers import TARGETS, feed

name, folder, *options = sys.argv[1:]
(corpus := Path(folder, name)).mkdir(parents=True, exist_ok=True)
scratch = Path(tempfile.mkdtemp(dir=folder), "input")
(corpus / "sound").write_bytes(TARGETS[name][1](scratch))
limits = ["-timeout=10", "-rss_limit_mb=1024", f"-artifact_prefix={folder}/{name}-"]
atheris.Setup([sys.argv[0], str(corpus), *limits, *options], lambda data: feed(name, data, scratch))
atheris.Fuzz()
