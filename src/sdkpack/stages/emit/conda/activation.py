"""How a tree inside a conda environment is activated: by hooks, and by launchers in `bin`.

When conda or micromamba switches environments, it works out the new PATH first and sets it after
the old environment's hooks have run. A hook could never take our folders off PATH again.

micromamba 2.9 misquotes a csh hook's path, which ends the activation. So the csh hook has a name
that only conda takes for one, and the plain variables are also declared in `env_vars.d`.
"""

import dataclasses
import posixpath
import re
import shlex
from collections.abc import Iterator

from sdkpack.base.paths import follow, is_windows
from sdkpack.base.text import dump_json
from sdkpack.model import Entry, Manifest
from sdkpack.stages.emit.conda.contents import PREFIX_PLACEHOLDER
from sdkpack.tree.activation import SHELLS, windows
from sdkpack.tree.activation.csh import Csh
from sdkpack.tree.activation.variables import assigned_variables
from sdkpack.tree.manifest import conda_folder

_LIBRARY = re.compile(r".*\.so(\.\d+)*")
# Not a link, because programs such as nvcc look for their files beside the name that started them.
_LAUNCHER = """\
#!/bin/sh
self=$0
if [ -L "$self" ]; then self=$(readlink -f -- "$self"); fi
case $self in */*) ;; *) self=./$self ;; esac
prefix=$(CDPATH= cd -P -- "${{self%/*}}/.." && pwd -P) || exit 1
exec "$prefix"/{program} "$@"
"""
# The same for every SDK, so that two can share an environment.
_CSH_HOOK = """\
foreach _sdkpack_hook ("$CONDA_PREFIX"/etc/conda/sdkpack/{stage}/*.csh)
  source "$_sdkpack_hook"
end
unset _sdkpack_hook
"""


def hooks(manifest: Manifest) -> dict[str, str]:
    """By path below etc/conda."""
    sdk, whole, folder = manifest.sdk, manifest.environment, conda_folder(manifest.sdk)
    if is_windows(manifest.platform):
        return windows.conda_hooks(sdk, whole, folder)
    paths = dict(whole.paths)
    if "PATH" in paths:
        paths["PATH"] = [of_host for of_host in paths["PATH"] if of_host.startswith("/")]
    left_to_hooks = dataclasses.replace(whole, paths=paths)
    found = {}
    for kind in SHELLS.values():
        shell = kind(sdk, whole)
        name = f"sdkpack-{sdk}{kind.suffix}"
        scripts = {
            "activate.d": shell.conda_hook(folder, left_to_hooks, _declared(manifest, "{root}")),
            "deactivate.d": shell.deactivate_script(),
        }
        for stage, script in scripts.items():
            if kind is Csh:
                found[f"{stage}/.csh"] = _CSH_HOOK.format(stage=stage)
                found[f"sdkpack/{stage}/{name}"] = script
            else:
                found[f"{stage}/{name}"] = script
    return found


def declared_variables(manifest: Manifest) -> bytes:
    """The file for `env_vars.d`."""
    return dump_json(_declared(manifest, f"{PREFIX_PLACEHOLDER}/{conda_folder(manifest.sdk)}"))


def _declared(manifest: Manifest, root: str) -> dict[str, str]:
    """conda would turn any other name into capitals."""
    variables = assigned_variables(manifest.environment, root)
    return {name: value for name, value in variables.items() if name.isupper()}


def launchers(manifest: Manifest) -> Iterator[tuple[str, str, str]]:
    """The component, name and script for each program that the activated tree has on PATH."""
    taken = set()
    for folder in manifest.environment.paths.get("PATH", ()):
        for entry in _programs_in(folder, manifest):
            name = posixpath.basename(entry.path)
            if name not in taken:
                taken.add(name)
                program = posixpath.join(conda_folder(manifest.sdk), folder, name)
                yield entry.component, name, _LAUNCHER.format(program=shlex.quote(program))


def _programs_in(folder: str, manifest: Manifest) -> Iterator[Entry]:
    if folder.startswith("/"):
        return
    real_folder = follow(folder, manifest.links)
    for entry in manifest.files:
        if entry.path.rpartition("/")[0] == real_folder and not _LIBRARY.fullmatch(entry.path):
            file = manifest.by_path.get(follow(entry.path, manifest.links) or "")
            if file and file.mode & 0o100:
                yield entry
