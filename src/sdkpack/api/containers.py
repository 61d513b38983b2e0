"""Building and testing in containers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sdkpack.artifacts.reader import existing
from sdkpack.images.engine import ContainerOptions
from sdkpack.model import Reporter, Request
from sdkpack.pipeline.container import build_in_image
from sdkpack.pipeline.site import Site
from sdkpack.pipeline.trials import Trial, try_in_images
from sdkpack.settings import Settings


def build_in_container(
    request: Request,
    image: str,
    options: ContainerOptions | None = None,
    settings: Settings | None = None,
    reporter: Reporter | None = None,
    check: bool = False,
) -> dict[str, Any]:
    """Fetch here and build there. Returns what `build --json` prints."""
    site = Site(settings, reporter)
    return build_in_image(request, image, options or ContainerOptions(), site, check=check)


def try_in_containers(
    artifact: Path | str,
    images: Sequence[str],
    command: Sequence[str] = (),
    options: ContainerOptions | None = None,
    settings: Settings | None = None,
    reporter: Reporter | None = None,
) -> list[Trial]:
    """Install a bundle, tarball or tree in each image, and run `check` or `command` there.

    The containers' output goes to standard error.
    """
    path = existing(artifact).absolute()
    site = Site(settings, reporter)
    return try_in_images(path, images, command, options or ContainerOptions(), site)
