"""Sending artifacts to a target. All are checked before the first is sent."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sdkpack import plugins
from sdkpack.artifacts import open_artifact
from sdkpack.artifacts.reader import UploadOptions, Uploads
from sdkpack.base.errors import some
from sdkpack.model import Publisher, Reporter, SdkpackError, Target, Upload, UsageError
from sdkpack.pipeline.site import Site
from sdkpack.settings import Settings
from sdkpack.stages import publish as stage
from sdkpack.stages.publish import Sent
from sdkpack.stages.publish.targets import parse_target, read_login

DEFAULT_WAIT_S = 300.0


@dataclass(frozen=True)
class Published:
    target: str
    dry_run: bool
    files: list[Sent]


def publish(
    paths: Path | str | Sequence[Path | str],
    to: Path | str,
    *,
    credentials: Path | str | None = None,
    token_host: str = "",
    as_files: bool = False,
    allow_degraded: bool = False,
    wait_s: float = DEFAULT_WAIT_S,
    dry_run: bool = False,
    settings: Settings | None = None,
    reporter: Reporter | None = None,
) -> Published:
    """Send channels, bundles' packages, tarballs or images. Safe to repeat and to race."""
    site = Site(settings, reporter)
    to = site.settings.targets.get(str(to).lower(), str(to))
    kind, address = parse_target(to)
    target = Target(address, read_login(credentials), site.settings, site.reporter, token_host)
    publisher: Publisher = plugins.one("publishers", kind)(target)
    if isinstance(paths, Path | str):
        paths = [paths]
    options = UploadOptions(as_files=as_files, as_images="image" in publisher.takes)
    with ExitStack() as cleanup:
        found = _merged([cleanup.enter_context(open_artifact(p)).uploads(options) for p in paths])
        if unfit := [u.filename for u in found.files if u.kind not in publisher.takes]:
            raise UsageError(
                f"a target of the kind {kind} takes only {'s and '.join(publisher.takes)}s, "
                f"not {some(unfit, 3)}",
                "Files go to a folder, s3:// or raw+https://, and images to oci://.",
            )
        if found.fallbacks and not allow_degraded:
            raise SdkpackError(
                f"the build of {some(found.fallbacks, 3)} is degraded, or from a fallback source: "
                "it skipped something that matters, or the vendor's files were out of reach",
                "The build's last lines say which, also when it is run again. Mend the cause, or "
                "choose the fallback on purpose with --source, and build into a new folder. Or "
                "pass --allow-degraded.",
            )
        sent = stage.publish(found.files, publisher, dry_run, wait_s)
    return Published(to, dry_run, sent)


def _merged(groups: Sequence[Uploads]) -> Uploads:
    by_name: dict[str, Upload] = {}
    for group in groups:
        for upload in group.files:
            if by_name.setdefault(upload.name, upload).sha256 != upload.sha256:
                raise UsageError(f"two different files are named {upload.name}", "Give only one.")
    return Uploads(list(by_name.values()), [name for group in groups for name in group.fallbacks])
