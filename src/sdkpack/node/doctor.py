"""Will it run here? Compares a host's facts with what an SDK needs. Runs nothing itself."""

import re
from collections.abc import Iterator
from pathlib import Path

from sdkpack.base.errors import some
from sdkpack.base.versions import has_reached, version_key
from sdkpack.node import compilers
from sdkpack.node.facts import Host, HostNeeds
from sdkpack.node.findings import Finding, Findings, State
from sdkpack.node.vendors import nvidia
from sdkpack.tree.node_rules import is_among


def diagnose(needs: HostNeeds, host: Host, require_device: bool = False) -> Findings:
    findings = [*_system(needs, host), *_compiler(needs, host)]
    if needs.proof.accelerator.name:
        findings += [*_tools(needs, host), *_accelerator(needs, host, require_device)]
    findings += [*_libraries(needs, host), *_shadows(needs, host)]
    return Findings(host.name, needs.title, findings)


def _system(needs: HostNeeds, host: Host) -> Iterator[Finding]:
    if host.platform == needs.platform:
        yield Finding("architecture", "ok", host.platform)
    else:
        detail = f"the host is {host.platform}, the SDK {needs.platform}"
        yield Finding("architecture", "failed", detail, f"Build with --platform {host.platform}.")
    has = f"{host.glibc or 'none'}; the SDK needs {needs.glibc or 'none'}"
    if needs.glibc is None:
        yield Finding("glibc", "skipped", f"{host.glibc}; only a build's files tell what they need")
    elif version_key(host.glibc) < version_key(needs.glibc):
        yield Finding("glibc", "failed", has, "Use an older SDK, a newer system or a container.")
    else:
        yield Finding("glibc", "ok", has)


def _compiler(needs: HostNeeds, host: Host) -> Iterator[Finding]:
    topic = "host compiler"
    if needs.proof.compiler.component not in needs.components:
        return
    limits = compilers.limits(needs)
    takes = ", ".join(f"{name} up to {limit}" for name, limit in limits.items())
    detail = compilers.described(needs, host) + (takes and f"; it takes {takes}")
    trial = host.probes.get(compilers.trial_key(needs))
    if trial and trial.problem:
        detail += f"; {trial.told('a plain compile')}"
        yield Finding(topic, "warning", detail, compilers.advice(needs, host), trial.output)
    elif trial:
        yield Finding(topic, "ok", f"{detail}; a plain compile works")
    elif compilers.fitting(needs, host) == compilers.DEFAULT:
        yield Finding(topic, "ok", detail)
    else:
        yield Finding(topic, "warning", detail, compilers.advice(needs, host))


def _tools(needs: HostNeeds, host: Host) -> Iterator[Finding]:
    """Only each program's first probe counts: an old one may not know the later questions."""
    accelerator = needs.proof.accelerator
    probes = (
        probe for probe in reversed([*accelerator.driver, *accelerator.models]) if probe.command
    )
    for name, probe in {probe.command[0]: probe for probe in probes}.items():
        ran = host.probes.get(probe.key)
        has_devices = bool(host.devices(accelerator))
        if ran is None:
            yield Finding(name, "skipped", "not in these facts", "Save them with this sdkpack.")
        elif ran.status is None and not ran.hung:
            if has_devices:
                yield Finding(name, "warning", f"{name} is missing", "Put it on PATH.", ran.output)
        elif ran.problem:
            state: State = "failed" if has_devices or ran.hung else "warning"
            fix = "See the kernel's log. Reload or reinstall the driver, or restart the node."
            yield Finding(name, state, ran.told(name), fix, ran.output)
        elif has_devices and not host.tell([probe]):
            detail = f"its output is of an unknown form: {ran.last_words}"
            yield Finding(name, "warning", detail, "Compare it by eye; see --json.", ran.output)


def _accelerator(needs: HostNeeds, host: Host, required: bool) -> Iterator[Finding]:
    accelerator = needs.proof.accelerator
    models = host.tell(accelerator.models)
    devices = host.devices(accelerator)
    yield _driver(needs, host, bool(models or devices))
    if not models and not devices:
        fix = "Nothing, on a build node. Otherwise load the driver, or give this job a device."
        yield Finding("device", "failed" if required else "warning", f"no {accelerator.name}", fix)
        return
    if not models:
        yield Finding("device", "skipped", f"{len(devices)} of a model that nothing here tells")
    for model in dict.fromkeys(models):
        yield _model(needs, model, models.count(model))
    nodes = [path for path in host.nodes if is_among(path, accelerator.nodes)]
    if closed := [path for path in nodes if not host.nodes[path]]:
        fix = "Join the group that owns them (see `ls -l`), or ask the scheduler for the devices."
        # A scheduler leaves a job only some of a node's devices.
        partly = set(closed) < set(devices)
        yield Finding(
            "permissions", "warning" if partly else "failed", f"cannot use {some(closed)}", fix
        )
    elif nodes:
        yield Finding("permissions", "ok", f"may use all {len(nodes)} device files")


def _driver(needs: HostNeeds, host: Host, has_devices: bool) -> Finding:
    topic = "host driver"
    found = host.tell(needs.proof.accelerator.driver)
    matching = needs.facts.get("driver", "")
    oldest = needs.facts.get("oldest_driver", "")
    wanted = f"{oldest or matching} or newer" if oldest or matching else "the vendor's"
    if not found:
        detail = "its version cannot be told" if has_devices else "none is loaded"
        return Finding(
            topic, "warning", detail, f"To use a device, the host needs driver {wanted}."
        )
    version = found[0]
    if oldest and not has_reached(version, oldest):
        return Finding(topic, "failed", f"{version} is too old", f"Install driver {wanted}.")
    if not matching or has_reached(version, matching):
        return Finding(topic, "ok", version)
    if oldest:
        return nvidia.minor_version_warning(topic, version, matching)
    detail = f"{version} is older than {matching}, which the vendor pairs with this release"
    return Finding(topic, "warning", detail, f"Install driver {wanted}.")


def _model(needs: HostNeeds, model: str, count: int) -> Finding:
    accelerator = needs.proof.accelerator
    targets = needs.facts.get("gpu_targets", "")
    if model.isdecimal() and version_key(targets):
        return nvidia.judge_compute_capability(int(model), count, targets)
    chip = needs.facts.get("chip")
    if chip and accelerator.fits and not re.fullmatch(accelerator.fits, model):
        detail = f"{count} of {model}, but this build is for {chip}"
        return Finding("device", "failed", detail, "Build with the --chip of this host.")
    return Finding("device", "ok", f"{count} of {model}")


def _libraries(needs: HostNeeds, host: Host) -> Iterator[Finding]:
    topic = "host libraries"
    accelerator = needs.proof.accelerator
    if needs.host_libraries is None:
        yield Finding(topic, "skipped", "only a build's files tell which they need")
        return
    absent = [name for name in needs.host_libraries if name not in host.libraries]
    of_driver = [name for name in absent if is_among(name, accelerator.driver_libraries)]
    optional = [name for name in absent if is_among(name, accelerator.optional_libraries)]
    if others := [name for name in absent if name not in (*of_driver, *optional)]:
        yield Finding(
            topic, "failed", f"lacks {some(others, 20)}", "Install their system packages."
        )
    if optional:
        detail = f"lacks {some(optional, 20)}, which only some features need"
        yield Finding(topic, "warning", detail, "Install their system packages if you use those.")
    if of_driver:
        state: State = "failed" if host.devices(accelerator) else "warning"
        fix = "Install the host driver's libraries; in a container, mount them."
        yield Finding(topic, state, f"lacks the host driver's {some(of_driver, 20)}", fix)
    if not absent:
        yield Finding(topic, "ok", some(needs.host_libraries, 20))


def _shadows(needs: HostNeeds, host: Host) -> Iterator[Finding]:
    accelerator = needs.proof.accelerator
    findings = []
    for name, path in sorted(host.libraries.items()):
        if accelerator.is_stub(name, path):
            fix = "Take that folder off LD_LIBRARY_PATH or ld.so.conf; stubs are only for linking."
            findings.append(
                Finding("shadowing", "failed", f"programs would load the stub {path}", fix)
            )
    for variable, globs in accelerator.telltales.items():
        paths = (Path(path) for path in host.telltales.get(variable, ()))
        first = next((path for path in paths if is_among(path.name, globs)), None)
        if first and not (needs.root and first.is_relative_to(needs.root)):
            fix = f"Activate this tree last, or take that folder off {variable}."
            findings.append(
                Finding("shadowing", "warning", f"another toolkit comes first: {first}", fix)
            )
    yield from findings or [Finding("shadowing", "ok", "no stub and no other toolkit comes first")]
