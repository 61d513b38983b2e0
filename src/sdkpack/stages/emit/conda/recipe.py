"""recipe output: a folder that conda-build turns into the same packages.

The files are laid out already, so conda-build needs no network and no sdkpack.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from sdkpack.base.files import hash_file
from sdkpack.base.text import dump_json
from sdkpack.model import Artifact, Job, Manifest, Staged, Write
from sdkpack.stages.emit.conda.contents import Metadata, Package
from sdkpack.stages.emit.conda.emitter import PackagesEmitter
from sdkpack.tree.writer import TreeWriter

PATHS_NAME = "paths.json"
_SCRIPTS = {
    "build-package.sh": '#!/bin/sh\nset -eu\ncp -RPp "$RECIPE_DIR/files/$PKG_NAME/." "$PREFIX"\n',
    "build-package.bat": '@xcopy /E /H /Q /Y "%RECIPE_DIR%\\files\\%PKG_NAME%" "%PREFIX%"\r\n',
    "test.sh": '#!/bin/sh\nset -eu\nhere=$PWD\ncd "$PREFIX"\n'
    'sha256sum --quiet --check "$here/sums/$PKG_NAME"\n',
    "test.bat": '@for /f "usebackq tokens=1,*" %%A in ("sums\\%PKG_NAME%") do '
    '@if not exist "%PREFIX%\\%%B" exit /b 1\r\n',
}
# The scripts run on the host that builds, whatever the target.
_OPENING = """\
# Written by sdkpack. Build it with: conda-build --no-anaconda-upload FOLDER
{% set windows = build_platform.startswith("win") %}
"""
_OUTPUT = """\
  - name: {name}
    version: {version}
    script: {{{{ "build-package.bat" if windows else "build-package.sh" }}}}
    build:
      number: {number}
      string: {build}
      # Vendor binaries stay as they are.
      binary_relocation: false
      detect_binary_files_with_prefix: false
      ignore_prefix_files: {untouched}
      has_prefix_files: {templates}
      skip_compile_pyc:
        - "**"
      missing_dso_whitelist:
        - "*"
      runpath_whitelist:
        - "*"
      include_recipe: false
      run_exports: {run_exports}
    requirements:
      run: {depends}
      run_constrained: {constrains}
    test:
      files:
        - sums/{plain_name}
      script: {{{{ "test.bat" if windows else "test.sh" }}}}
    about:
      summary: {summary}
      license: {license}
      license_file: {license_files}
"""


def _text(value: object) -> str:
    """As YAML that neither Jinja nor a selector can read anything into."""
    if isinstance(value, list):  # brackets at the end of a line would be a selector
        return "".join(f"\n        - {_text(item)}" for item in value) or "[]"
    return "".join(
        character if character.isprintable() and character not in "{}[]#" else _escaped(character)
        for character in json.dumps(value, ensure_ascii=False)
    )


def _escaped(character: str) -> str:
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


class FolderPackage(Package):
    metadata: Metadata

    def __init__(self, job: Job, writer: TreeWriter, name: str, version: str) -> None:
        super().__init__(job, name, version)
        self._writer = writer

    @contextmanager
    def file(self, path: str, mode: int, size: int) -> Iterator[Write]:
        with self._writer.file(f"files/{self.name}/{path}", mode, size) as stream:
            yield stream.write

    def link(self, path: str, target: str) -> None:
        self._writer.link(f"files/{self.name}/{path}", target)

    @property
    def templates(self) -> list[str]:
        return [row.path for row in self.paths if row.prefix_placeholder]

    def close(self, metadata: Metadata) -> None:
        self.metadata = metadata
        self.paths.sort(key=lambda row: row.path)
        rows = msgspec.to_builtins(self.paths)
        described = ("conda-build", rows, metadata, sorted(self.licenses.items()))
        self.set_build(hashlib.sha256(repr(described).encode()).hexdigest())


class RecipeEmitter(PackagesEmitter):
    least_size = 1.0
    usual_size = 2.2

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._writer = TreeWriter(job.work / "recipe")

    def new_package(self, name: str, version: str) -> Package:
        return FolderPackage(self.job, self._writer, name, version)

    def finish(self, manifest: Manifest) -> list[Staged]:
        packages = [p for p in self.packaging.finish(manifest) if isinstance(p, FolderPackage)]
        for package in packages:
            files = (row for row in package.paths if row.path_type == "hardlink")
            unchanged = (row for row in files if not row.prefix_placeholder)
            sums = "".join(f"{row.sha256}  {row.path}\n" for row in unchanged)
            self._write(f"sums/{package.name}", sums.encode())
            for name, text in package.licenses.items():
                self._write(f"licenses/{package.name}/{name}", bytes(text))
        for name, script in _SCRIPTS.items():
            self._write(name, script.encode(), 0o755)
        self._write("meta.yaml", self._meta_yaml(packages).encode())
        variant = f"target_platform:\n  - {manifest.platform}\n"
        self._write("conda_build_config.yaml", variant.encode())
        rows = msgspec.to_builtins([(package.stem, package.paths) for package in packages])
        self._write(PATHS_NAME, dump_json(rows))
        self._writer.finish()
        root = self._writer.root
        size = sum(entry.size for entry in manifest.files)
        path = Path(f"{self.job.lock.stem}.recipe")
        return [Staged(root, Artifact("recipe", path, hash_file(root / "meta.yaml"), size))]

    def _write(self, path: str, content: bytes, mode: int = 0o644) -> None:
        with self._writer.file(path, mode, len(content)) as stream:
            stream.write(content)

    def _meta_yaml(self, packages: Sequence[FolderPackage]) -> str:
        lock = self.job.lock
        outputs = (
            _OUTPUT.format(
                **{name: _text(value) for name, value in vars(package.metadata).items()},
                name=_text(package.name),
                plain_name=package.name,
                version=_text(package.version),
                number=lock.build_number,
                build=_text(package.build),
                templates=_text(package.templates),
                untouched=_text(["opt/**"]) if package.templates else "true",
                license_files=_text([f"licenses/{package.name}/{n}" for n in package.licenses]),
            )
            for package in packages
        )
        top = f"package:\n  name: {lock.metapackage}-split\n  version: {_text(lock.version)}\n"
        marks = "".join(f"  {mark}: true\n" for mark in packages[0].metadata.marks)
        extra = f"\nextra:\n{marks}" if marks else ""
        return f"{_OPENING}\n{top}\noutputs:\n{''.join(outputs)}{extra}"
