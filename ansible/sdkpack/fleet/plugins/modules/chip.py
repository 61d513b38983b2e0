"""Which chip a host has, before anything is copied to it."""

from __future__ import annotations

import glob
import re
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: chip
short_description: Find the chip of a host
description:
  - Asks the host what the bundles' manifests say to ask, and returns the chip that fits as C(chip).
options:
  accelerators: {description: By chip, from the manifests., type: dict, required: true}
"""

_TIME_LIMIT = ["timeout", "-s", "KILL", "30"]


def _text(module: Any, probe: dict[str, Any]) -> str:
    if probe["command"]:
        status, out, _ = module.run_command(_TIME_LIMIT + probe["command"], handle_exceptions=False)
        return "" if status else str(out)
    texts = []
    for path in glob.glob(probe["files"]):
        with open(path, errors="replace") as stream:
            texts.append(stream.read())
    return "\n".join(texts)


def _fits(module: Any, accelerator: dict[str, Any]) -> bool:
    return any(
        re.fullmatch(accelerator["fits"], "".join(found.groups("")))
        for probe in accelerator["models"]
        for found in re.finditer(probe["pattern"], _text(module, probe))
    )


def main() -> None:
    options = {"accelerators": {"type": "dict", "required": True}}
    module = AnsibleModule(options, supports_check_mode=True)
    chips = [chip for chip, item in module.params["accelerators"].items() if _fits(module, item)]
    module.exit_json(changed=False, chip=chips[0] if chips else "")


if __name__ == "__main__":
    main()
