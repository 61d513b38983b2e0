"""Bare hosts: a root folder with no Python, entered as an ordinary user with no network."""

import re
import shutil
from pathlib import Path

from support.programs import need, run

GLIBC = ("libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0", "libutil.so.1")
HOST_LIBRARIES = ("libgcc_s.so.1", "libstdc++.so.6", "libz.so.1")
_LOADER_PROGRAM = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **names) {
  for (int i = 1; i < count; i++) puts(dlopen(names[i], RTLD_NOW) ? "loaded" : dlerror());
}
"""


def add_libraries(root, names):
    folder = root / "lib/x86_64-linux-gnu"
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        shutil.copy(run("gcc", f"-print-file-name={name}").stdout.strip(), folder / name)


def busybox_root(root):
    """Only busybox and glibc."""
    (root / "bin").mkdir(parents=True)
    shutil.copy(need("busybox"), root / "bin")
    for applet in set(run("busybox", "--list").stdout.split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")
    add_libraries(root, GLIBC)
    loader = Path(re.search(r"/\S*ld-linux\S*", run("ldd", need("bash")).stdout)[0])
    (root / loader.parent.relative_to("/")).mkdir(exist_ok=True)
    shutil.copy(loader, root / loader.relative_to("/"))
    return root


def minbase_root(root):
    mirror = run(
        "apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian", "Codename: bookworm"
    )
    run("debootstrap", "--variant=minbase", "bookworm", root, mirror.stdout.split()[0])
    return root


def make_loader(path):
    """A program that tries to load the libraries that it is given."""
    run("gcc", "-xc", "-", "-o", path, input=_LOADER_PROGRAM)


def entering(root, **binds):
    """A command prefix. The root is read-only and has no temp folder; `binds` are writable."""
    need("bwrap")
    for name in ("dev", *binds):
        (root / name).mkdir(exist_ok=True)
    mounts = [word for name, source in binds.items() for word in ("--bind", source, f"/{name}")]
    user = ["--unshare-all", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL"]
    settings = ["--clearenv", "--setenv", "PATH", "/usr/bin:/bin", "--chdir", "/"]
    return ["bwrap", *user, *settings, "--ro-bind", root, "/", "--dev", "/dev", *mounts]
