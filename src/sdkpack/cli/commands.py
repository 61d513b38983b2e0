"""Every command, by task, with the words and examples that its help opens with."""

from dataclasses import dataclass

from sdkpack.installer.options import PREFIX_COMMANDS
from sdkpack.node.options import NODE_COMMANDS


@dataclass(frozen=True)
class CommandHelp:
    module: str  # has the function NAME_command
    summary: str
    operands: str  # what the usage line has before [OPTIONS]
    examples: tuple[str, ...]  # each without "sdkpack"


def _of_prefix(name: str, operands: str, *examples: str) -> CommandHelp:
    return CommandHelp("installer.commands", PREFIX_COMMANDS[name], operands, examples)


TASKS: dict[str, dict[str, CommandHelp]] = {
    "Choose and build": {
        "list": CommandHelp(
            "cli.releases",
            "list the releases and companions that can be built",
            "[NAME]",
            ("list", "list cuda", "list cuda-12.8"),
        ),
        "show": CommandHelp(
            "cli.releases",
            "show what a release holds, and the driver that it needs",
            "NAME",
            ("show cu128", "show cudnn"),
        ),
        "build": CommandHelp(
            "cli.build",
            "package an SDK (the default command)",
            "",
            (
                "--sdk cu118",
                "--sdk cu128 --with nccl,gcc --format bundle --compact",
                "--app requirements.txt",
                "build     # all that sdkpack.toml lists, from its locks",
            ),
        ),
        "fetch": CommandHelp(
            "cli.build",
            "download what a build needs, to build offline later",
            "",
            ("fetch --sdk cu118 --cache carry/cache --out carry",),
        ),
        "recipe": CommandHelp(
            "cli.build", "write a recipe folder for conda-build", "", ("recipe --sdk cu118",)
        ),
    },
    "Keep builds under review": {
        "init": CommandHelp(
            "cli.project",
            "write an sdkpack.toml, and on request a CI workflow",
            "[DIR]",
            ("init --sdk cu128", "init --sdk cu118 --with cudnn=8 --ci github"),
        ),
        "lock": CommandHelp(
            "cli.project",
            "write, check or update the locks in locks/",
            "",
            ("lock", "lock --check", "lock --update cudnn"),
        ),
        "diff": CommandHelp(
            "cli.diff",
            "show what differs between two builds; with -o, make a patch",
            "OLD NEW",
            (
                "diff old.json locks/cuda-linux-64.json",
                "diff /opt/cuda new.sh",
                "diff old.sh new.sh -o update.sh",
            ),
        ),
        "audit": CommandHelp(
            "cli.audit",
            "report known vulnerabilities and licences, offline",
            "PATH...",
            ("audit locks/*.json --fail-on high", "audit dist/cuda-*.sh --export papers"),
        ),
    },
    "Examine and ship": {
        "inspect": CommandHelp(
            "cli.inspect",
            "show what an installer or an artifact holds",
            "PATH",
            ("inspect cuda_11.8.0_520.61.05_linux.run",),
        ),
        "verify": CommandHelp(
            "cli.inspect",
            "check an artifact or an install against its hashes",
            "PATH",
            ("verify dist/cuda-*.sh", "verify /opt/cuda --repair cuda.sh"),
        ),
        "explain": CommandHelp(
            "tree.commands",
            "say where an installed file came from",
            "FILE",
            ("explain /opt/cuda/current/bin/nvcc",),
        ),
        "test": CommandHelp(
            "cli.test",
            "install an artifact in clean containers, and check it",
            "ARTIFACT --image IMAGE...",
            ("test dist/cuda-*.sh --image debian:12", "test cuda.sh --image IMAGE -- nvcc -V"),
        ),
        "publish": CommandHelp(
            "cli.publish",
            "send packages, bundles or images to a channel or a store",
            "PATH... --to TARGET",
            ("publish dist --to /srv/conda",),
        ),
    },
    "Install and use": {
        "install": _of_prefix("install", "FILE", "install cuda.sh --prefix /opt/cuda"),
        "status": _of_prefix("status", "--prefix DIR", "status --prefix /opt/cuda"),
        "rollback": _of_prefix("rollback", "[STEPS] --prefix DIR", "rollback --prefix /opt/cuda"),
        "prune": _of_prefix("prune", "--prefix DIR", "prune --prefix /opt/cuda --keep 2"),
        "trust": _of_prefix("trust", "KEY --prefix DIR", "trust release.pub --prefix /opt/cuda"),
        "uninstall": _of_prefix("uninstall", "--prefix DIR", "uninstall --prefix /opt/cuda"),
        "env": CommandHelp(
            "tree.activation.commands",
            "print the shell code that activates a tree",
            "PATH",
            ("env /opt/cuda", "env /opt/cuda --shell fish"),
        ),
        "run": CommandHelp(
            "tree.activation.commands",
            "run one command with a tree activated",
            "PATH -- COMMAND",
            ("run /opt/cuda -- nvcc --version",),
        ),
    },
    "Try it on a node": {
        "doctor": CommandHelp(
            "cli.doctor",  # takes more than sdkctl's does
            NODE_COMMANDS["doctor"],
            "[PATH]",
            ("doctor /opt/cuda", "doctor locks/cuda-linux-64.json --host node.json"),
        ),
        "check": CommandHelp("node.commands", NODE_COMMANDS["check"], "PATH", ("check /opt/cuda",)),
        "bench": CommandHelp(
            "node.commands",
            NODE_COMMANDS["bench"],
            "PATH [NAME...]",
            ("bench /opt/cuda bandwidth --out results",),
        ),
        "report": CommandHelp(
            "node.commands", NODE_COMMANDS["report"], "DIR...", ("report results -o report.html",)
        ),
    },
    "Set up a site": {
        "catalog": CommandHelp(
            "cli.catalog",
            "add a release or a companion to the site's tables",
            "[FILE]",
            ("catalog --sdk cudnn-9.24.0.43 --source wheels --meta meta",),
        ),
        "import": CommandHelp(
            "cli.cache",
            "take files that you downloaded into the cache",
            "PATH...",
            ("import ~/Downloads",),
        ),
        "cache": CommandHelp(
            "cli.cache",
            "list, check or prune the cache",
            "[list|dir|verify|prune]",
            ("cache", "cache prune --older-than 90"),
        ),
        "plugins": CommandHelp("cli.catalog", "list the installed plugins", "", ("plugins",)),
        "completion": CommandHelp(
            "cli.completion", "print shell completion", "bash|zsh", ("completion bash",)
        ),
    },
}
COMMANDS = {name: item for commands in TASKS.values() for name, item in commands.items()}

_OPENING = """\
sdkpack turns GPU and NPU toolkits into conda packages, tarballs and bundles.

  sdkpack --sdk cu118         build CUDA 11.8 with cuDNN, into dist/
  sdkpack init --sdk cu128    start a project that keeps its locks in git
"""
_CLOSING = "`sdkpack COMMAND --help` has examples and options. Also: `sdkpack --version`."


def overview() -> str:
    lines = [_OPENING]
    for task, commands in TASKS.items():
        lines.append(f"{task}:")
        lines += (f"  {name:<12}{item.summary}" for name, item in commands.items())
        lines.append("")
    return "\n".join([*lines, _CLOSING])


def opening_of(name: str) -> str:
    item = COMMANDS[name]
    examples = "".join(f"  sdkpack {example}\n" for example in item.examples)
    return f"{item.summary[0].upper()}{item.summary[1:]}.\n\n{examples}\n"


def usage_of(name: str) -> str:
    return " ".join(filter(None, ("sdkpack", name, COMMANDS[name].operands, "[OPTIONS]")))
