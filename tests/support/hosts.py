"""Made-up hosts: device files, and vendors' tools that print what the real ones do."""

import os

from support.programs import need
from support.standins import File, write_folder

NVIDIA = ("/dev/nvidia0", "/dev/nvidiactl")
ASCEND = ("/dev/davinci0", "/dev/davinci1", "/dev/davinci_manager")
AMD = ("/dev/kfd", "/dev/dri/renderD128")


def script(text):
    return File(f"#!/bin/sh\n{text}\n".encode(), 0o755)


def nvidia_smi(driver="535.104.05", capability="8.0"):
    return script(f"case $1 in *driver_version) echo {driver} ;; *) echo {capability} ;; esac")


def npu_smi(chip="910B4", driver="25.2.0"):
    rule = "+===========================+===============+======================+"
    device = (
        f"| {{}}     {chip:<20}| OK            | 93.6        40       |\n"
        f"| 0                         | 0000:C1:00.0  | 0           0 / 0    |\n{rule}\n"
    )
    table = f"| npu-smi {driver}          Version: {driver}                    |\n"
    table += f"| NPU   Name                | Health        | Power(W)    Temp(C)  |\n{rule}\n"
    return script(f"cat <<'END'\n{table}{device.format(0)}{device.format(1)}END")


def rocm_smi(model="gfx90a"):
    return script(f"printf 'Driver version: 6.10.5\\nGPU[0]\\t\\t: GFX Version: \\t\\t{model}\\n'")


def host(folder, nodes=(), tools=(), closed=()):
    """Options for `cli`. Of the real host's device files, only the standard ones are there."""
    write_folder(folder / "tools", dict(tools))
    prefix = [need("bwrap"), "--dev-bind", "/", "/", "--dev", "/dev", "--cap-drop", "ALL"]
    write_folder(folder, {"open": File(b"", 0o666), "closed": File(b"", 0o444)})
    for node in nodes:
        prefix += ["--bind", str(folder / ("closed" if node in closed else "open")), node]
    path = f"{folder}/tools:/usr/bin:/bin"
    cache = os.path.join(folder, "builds")
    return {"prefix": prefix, "env": {"PATH": path, "XDG_CACHE_HOME": cache}}
