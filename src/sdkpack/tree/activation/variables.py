"""What activation sets, as a process environment and as a Tcl modulefile.

Names and folders come from an `Environment`, which admits only characters that need no
quoting. A tree's own location is never pasted into code unquoted.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from sdkpack.base.errors import SdkpackError
from sdkpack.base.host import known_libraries
from sdkpack.base.paths import follow, parents
from sdkpack.tree.manifest import Environment, Manifest

HOLDS_A_COLON = "its path holds a colon, which a search path cannot"
# These folders would shadow the host's C++ run time, so the loader gets them only if it has none.
FALLBACK_PATH = "SDKPACK_FALLBACK_LIBRARIES"
CXX_LIBRARY = "libstdc++.so.6"


def state_prefix(sdk: str) -> str:
    return "_SDKPACK_" + sdk.upper().replace("-", "_")


def below(root: str, folder: str) -> str:
    return folder if folder.startswith("/") else f"{root}/{folder}" if folder else root


def assigned_variables(environment: Environment, root: str) -> dict[str, str]:
    """The variables that activation replaces, as opposed to search paths."""
    folders = {name: below(root, folder) for name, folder in environment.variables.items()}
    return folders | environment.values


def activated(environment: Environment, root: Path, base: Mapping[str, str]) -> dict[str, str]:
    """The process environment `base`, with the tree at `root` activated."""

    def exists(folder: str) -> bool:
        return (root / folder).is_dir()

    result = _activated(environment, usable_root(root), base, exists, os.pathsep)
    fallbacks = [below(str(root), folder) for folder in environment.paths.get(FALLBACK_PATH, ())]
    if fallbacks and CXX_LIBRARY not in known_libraries(base):
        searched = [result.get("LD_LIBRARY_PATH"), *fallbacks]
        result["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, searched))
    return result


def in_image(manifest: Manifest, root: str, base: Mapping[str, str]) -> dict[str, str]:
    """The same for a tree that is on no disk yet. The host's folders may be mounted later."""
    held = {"", *(folder for path in manifest.by_path for folder in parents(path))}

    def exists(folder: str) -> bool:
        return folder.startswith("/") or follow(folder, manifest.links) in held

    return _activated(manifest.environment, root, base, exists, ":")


def _activated(
    environment: Environment,
    root: str,
    base: Mapping[str, str],
    exists: Callable[[str], bool],
    separator: str,
) -> dict[str, str]:
    result = dict(base) | assigned_variables(environment, root)
    for name, folders in environment.paths.items():
        if ours := [below(root, folder) for folder in folders if exists(folder)]:
            result[name] = separator.join(filter(None, [*ours, base.get(name)]))
    return result


def usable_root(root: Path) -> str:
    if os.pathsep in str(root):
        raise SdkpackError(f"cannot activate {root}: {HOLDS_A_COLON}", "Move the tree.")
    return str(root)


def modulefile_path(sdk: str, version: str) -> str:
    return f"modulefiles/{sdk}/{version}"


def modulefile(sdk: str, version: str, environment: Environment) -> str:
    """A modulefile for Lmod and environment-modules that finds the tree from its own place."""
    loaded_from = f"{state_prefix(sdk)}_MODULE_ROOT"
    lines = [
        "#%Module1.0",
        f'module-whatis "{sdk} {version}, packaged by sdkpack"',
        f"conflict {sdk}",
        "# The extra name makes Tcl resolve a link to this file as well.",
        "set root [file normalize $ModulesCurrentModulefile/_]",
        "set root [file dirname [file dirname [file dirname [file dirname $root]]]]",
        "# A link may have been switched since loading: unload what was loaded.",
        "set unloading [module-info mode remove]",
        f"if {{$unloading && [info exists env({loaded_from})]}} {{ set root $env({loaded_from}) }}",
        f"setenv {loaded_from} $root",
    ]
    lines += [
        f'setenv {name} "{value}"'
        for name, value in assigned_variables(environment, "$root").items()
    ]
    for name, folders in environment.paths.items():
        for folder in reversed(folders):
            ours = below("$root", folder)
            lines.append(
                f"if {{$unloading || [file isdirectory {ours}]}} {{ prepend-path {name} {ours} }}"
            )
    return "\n".join(lines) + "\n"
