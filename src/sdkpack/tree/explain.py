"""Where one file of a tree came from."""

from dataclasses import dataclass, replace
from pathlib import Path

from sdkpack.base.errors import SdkpackError, UsageError
from sdkpack.base.paths import follow
from sdkpack.tree.manifest import (
    LICENSE_FOLDER,
    MANIFEST_NAME,
    Entry,
    ManifestInput,
    PackagedComponent,
    read_manifest,
)
from sdkpack.tree.verify import difference, file_state


@dataclass(frozen=True)
class Explanation:
    tree: Path
    title: str
    link: Entry | None  # the link that was asked about, if `file` was reached through one
    file: Entry
    component: PackagedComponent
    input: ManifestInput | None  # None for what sdkpack made itself
    license_files: list[str]
    change: str  # how the file on disk differs from the manifest; empty if it does not


def explain(path: Path | str) -> Explanation:
    real = Path(path).absolute().parent.resolve() / Path(path).name
    root = next((folder for folder in real.parents if (folder / MANIFEST_NAME).is_file()), None)
    if root is None:
        raise UsageError(f"{path} is not inside a tree", f"No folder above it has {MANIFEST_NAME}.")
    manifest = read_manifest(root)
    asked = manifest.by_path.get(real.relative_to(root).as_posix())
    if asked is None:
        raise SdkpackError(
            f"{path} is not a file that sdkpack packaged", "`verify` lists extra files."
        )
    entry = manifest.by_path.get(follow(asked.path, manifest.links) or "", asked)
    licenses = f"{LICENSE_FOLDER}/{entry.component}/"
    component = next(part for part in manifest.components if part.name == entry.component)
    packages = manifest.application.packages if manifest.application else []
    if own := next((item for item in packages if item.filename == entry.blob), None):
        licenses += f"{own.name.strip('_')}/"
        component = replace(component, package=own.name, version=own.version, license=own.license)
    return Explanation(
        tree=root,
        title=manifest.title,
        link=None if entry is asked else asked,
        file=entry,
        component=component,
        input=next((item for item in manifest.inputs if item.filename == entry.blob), None),
        license_files=[name for name in manifest.by_path if name.startswith(licenses)],
        change=difference(asked, file_state(real))
        or difference(entry, file_state(root / entry.path)),
    )
