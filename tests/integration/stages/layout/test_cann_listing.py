"""A stand-in made from the real file lists of 8.1.RC1, against the listing of a real install."""

import os
import re

from support import cann

PARTS = {
    "runtime": "CANN-runtime",
    "compiler": "CANN-compiler",
    "hccl": "CANN-hccl",
    "opp": "CANN-opp",
    "toolkit": "CANN-toolkit",
    "tools/aoe": "CANN-aoe",
    "tools/ncs": "CANN-ncs",
    "mindstudio-toolkit": "Ascend-mindstudio-toolkit",
}
# What the real install has and ours does not, and the reverse. docs/cann.md has the same list.
ONLY_THEIRS = {
    "the installer's records": r".*(ascend|pyACL)_install\.info|.*/install\.conf|var(/.*)?",
    "uninstall scripts": r"(.*/)?(cann_)?uninstall\.sh|(pyACL|opp/test-ops)/script",
    "version scripts": r"combo_script|create_version_.*",
    "scripts that hold the install's path": r".*/bin/(prereq_check\..*|setenv\.(csh|fish))",
    "folders of older layouts": r"opp/(framework|op_impl|op_proto)(/.*)?|compiler/include/hccl",
    "empty folders": r"(compiler|hccl|toolkit)/python(/site-packages)?|opp/test-ops/lib64",
    "contents that no list names": r"(python/site-packages|tools/hccl_test)/.*|.*/lib64/\w+\.o",
}
ONLY_OURS = {
    "activation": r"(de)?activate\.(sh|csh|fish|ps1)|set_env\.sh|modulefiles(/.*)?",
    "manifest and licences": r"sdkpack-manifest\.json|licenses(/.*)?",
    "links to every part's libraries": r"(atc|fwkacllib)/(lib64|data)/.*|compiler/lib64/libhcom_.*",
    "listed scripts that the vendor deletes": r"toolkit/script/(run_toolkit_)?install\.sh",
    "the stand-in's own contents": r"(python/site-packages|tools/hccl_test)/.*",
}


def real_listing(path):
    """Path: link target or None, below the version folder."""
    found, above = {}, []
    for line in path.read_text().splitlines()[1:]:
        if entry := re.fullmatch(r"(.*?)[|`]-- (.*?)(?: -> (.*))?", line):
            above[len(entry[1]) // 4 :] = [entry[2]]
            if above[:2] == ["ascend-toolkit", "8.1.RC1"] and above[2:]:
                found["/".join(above[2:])] = entry[3]
    return found


def test_the_tree_has_the_files_and_links_of_a_real_install(cli, samples):
    real = samples / "cann/samples/installed-8.1.RC1/ascend-toolkit/8.1.RC1"

    def payloads(parts):
        lists = {name: real / folder / "script/filelist.csv" for folder, name in parts.items()}
        return {
            f"{name}-7.7-linux.aarch64.run": cann.payload_for(path) for name, path in lists.items()
        }

    info = {"scene.info": b"", "version.info": b""}
    toolkit = payloads(PARTS) | {
        "Ascend-pyACL_8.1.RC1_linux-aarch64.run": info | {"python/site-packages/acl.so": b""},
        "Ascend-test-ops_8.1.RC1_linux.run": info | {"lib64/hbm_power.o": b""},
    }
    for name, parts in (
        ("toolkit", toolkit),
        ("kernels-910b", payloads({"opp_kernel": "Ascend910B-opp_kernel"})),
    ):
        cann.download(cli.folder, f"Ascend-cann-{name}_8.1.RC1_linux-aarch64", cann.package(parts))
    tree = cli.tree("--platform", "linux-aarch64", "--installer", cli.folder, "--allow-unpinned")
    theirs = real_listing(samples / "cann/samples/listings/Ascend_8.1.RC1_tree_L5.txt")
    paths = (path for depth in ("*", "*/*", "*/*/*") for path in tree.glob(depth))
    ours = {
        str(path.relative_to(tree)): os.readlink(path) if path.is_symlink() else None
        for path in paths
        if path.parent.resolve() == path.parent and not path.name.startswith(".")
    }

    def unexplained(paths, kinds):
        return [path for path in paths if not re.fullmatch("|".join(kinds.values()), path)]

    missing = unexplained(theirs.keys() - ours.keys(), ONLY_THEIRS)
    extra = unexplained(ours.keys() - theirs.keys(), ONLY_OURS)

    def end(path, target):
        return target and os.path.realpath(
            tree / os.path.dirname(path) / target.replace("../8.1.RC1/", "")
        )

    shared = ours.keys() & theirs.keys()
    differing = [p for p in shared if end(p, ours[p]) != end(p, theirs[p]) and "env." not in p]
    assert (sorted(missing), sorted(extra), sorted(differing)) == ([], [], [])
    assert (len(theirs), len(shared)) == (1498, 1410)
