"""Components that hold open-source code say so, and carry the texts that the vendor leaves out."""

import json

from packaging.licenses import canonicalize_license_expression
from support import acme, standins

from sdkpack import api
from sdkpack.pipeline.site import Site
from sdkpack.tree.packages import read_info, read_licenses


def test_thrust_and_the_debugger_are_labelled_and_have_their_texts(cli):
    files = standins.toolkit() | {"builds/cuda_gdb/bin/cuda-gdb": standins.program("gdb")}
    toolkit = standins.make_tar(cli.folder / "toolkit.tar", files)
    given = ("--sdk", "cu118", "--without", "cudnn", "--allow-unpinned", "--installer", toolkit)
    tree = cli.tree(*given)
    manifest = json.loads((tree / "sdkpack-manifest.json").read_text())
    terms = {part["name"]: part["license"].split(" AND ") for part in manifest["components"]}
    assert {"Apache-2.0", "BSD-3-Clause", "LicenseRef-NVIDIA-CUDA-EULA"} <= set(terms["cccl"])
    assert "GPL-3.0-only" in terms["gdb"] and terms["cublas"] == ["LicenseRef-NVIDIA-CUDA-EULA"]
    assert "Version 3, 29 June 2007" in (tree / "licenses/gdb/GPL-3.0-only.txt").read_text()
    cli(*given, "--format", "conda")
    (package,) = cli.dist.glob("channel/*/sdkpack-cuda-cccl-*.conda")
    assert "Apache-2.0" in read_info(package, "index.json")["license"]
    texts = read_licenses(package)
    assert texts.keys() == {"EULA.txt", "Apache-2.0.txt", "LLVM-exception.txt"}
    assert b"Version 2.0, January 2004" in texts["Apache-2.0.txt"]


def test_every_label_is_an_spdx_expression():
    for recipe in Site(api.Settings()).catalog.recipes.values():
        for component in recipe.components.values():
            label = component.license or recipe.license
            assert canonicalize_license_expression(label) == label


def test_a_text_that_sdkpack_lacks_is_refused(cli):
    arguments = acme.describe(cli, "1.0.0", acme.USUAL)
    recipe = acme.RECIPE.replace('"manuals"', '"manuals", license_texts = ["MIT"]')
    (cli.folder / "recipes/acme.toml").write_text(recipe)
    assert "may have only Apache-2.0" in cli.refuses(2, *arguments)
