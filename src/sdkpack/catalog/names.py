"""Which releases a person means by a word, and what to suggest if there is none."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from sdkpack.base.errors import UsageError, did_you_mean, some
from sdkpack.base.versions import is_prerelease, nearest_first
from sdkpack.catalog.recipes import Recipe

_ADD_IT = "To add a newer release, run `sdkpack catalog INSTALLER --meta DIR`."


def split_version(text: str) -> tuple[str, str]:
    """The name and the version in `cuda12.8`, `CUDA 12.8` or `cudnn=9`. Either may be empty."""
    found = re.fullmatch(r"(.*?)[\s_=/:@-]*(?:\bv)?(\d.*)?", text.strip().lower(), re.DOTALL)
    return (found[1], found[2] or "") if found else (text, "")


@dataclass(frozen=True)
class ReleaseNames:
    aliases: Mapping[str, Mapping[str, str]]  # by SDK and version, the oldest first
    recipes: Mapping[str, Recipe]

    def meaning(self, text: str) -> tuple[str, list[str]]:
        """The SDK, and its versions that fit, the newest first."""
        wanted = text.strip().lower()
        wanted = re.sub(r"(?<=\d)-(?=[a-z]+\.?\d+$)", ".", wanted)  # conda allows no 9.0.0-beta.2
        for sdk in self.aliases:
            if versions := self._fitting(sdk, wanted):
                return sdk, versions
        name, version = split_version(wanted)
        sdks = [sdk for sdk in self.aliases if name in ("", sdk, self._alias_letters(sdk))]
        found = {}
        for sdk in sdks:
            spellings = (f"{sdk}-{version}", self._alias_letters(sdk) + version)
            if versions := self._fitting(sdk, spellings[0]) or self._fitting(sdk, spellings[1]):
                found[sdk] = versions
        if len(found) == 1:
            return found.popitem()
        if found:
            hint = f"Write {' or '.join(f'{sdk}-{version}' for sdk in found)}."
            raise UsageError(f"several SDKs have a release {text!r}", hint)
        if not name:
            major = f"{version.partition('.')[0]}."
            sdks = [sdk for sdk in sdks if any(v.startswith(major) for v in self.aliases[sdk])]
        raise UsageError(f"unknown SDK {text!r}", self._hint(name, version, sdks))

    def _fitting(self, sdk: str, wanted: str) -> list[str]:
        aliases = self.aliases[sdk]
        versions = list(aliases)[::-1]
        return [v for v in versions if wanted == f"{sdk}-{v}"] or [
            v
            for v in versions
            if (wanted and wanted == aliases[v]) or f"{sdk}-{v}".startswith(wanted + ".")
        ]

    def _alias_letters(self, sdk: str) -> str:
        return self.recipes[sdk].alias.partition("{")[0]

    def _hint(self, name: str, version: str, sdks: list[str]) -> str:
        if sdks:
            sdk = sdks[0]
            nearest = " or ".join(self._nearest(sdk, version))
            guess = f"Did you mean {nearest}? " if nearest else ""
            way_on = f" {_ADD_IT}" if version else ""
            return f"{guess}`sdkpack list {sdk}` shows its releases.{way_on}"
        for sdk, recipe in self.recipes.items():
            if component := recipe.components.get(name):
                release = "".join(self._nearest(sdk, ""))
                word = f"{name}={version}" if version and component.companion else name
                option = "--with" if component.companion else "--components"
                return f"{name} comes with a release of {sdk}: --sdk {release} {option} {word}."
        known = list(self.recipes)
        for recipe in self.recipes.values():
            known += (name for name, item in recipe.components.items() if item.companion)
        guess = did_you_mean(name, known)
        return f"{guess}`sdkpack list` shows the releases of {some(self.aliases)}."

    def _nearest(self, sdk: str, version: str) -> list[str]:
        """In the spelling that was used. With no version, the newest."""
        aliases = {v: alias for v, alias in self.aliases[sdk].items() if not is_prerelease(v)}
        if not version:
            return [alias or f"{sdk}-{v}" for v, alias in aliases.items()][-1:]
        letters = self._alias_letters(sdk)
        if letters and version.isdecimal():
            numbers = {alias.removeprefix(letters) for alias in aliases.values()}
            begun = sorted(number for number in numbers if number.startswith(version))
            return [letters + n for n in begun[-1:] or nearest_first(version, numbers)[:2]]
        return [f"{sdk}-{v}" for v in nearest_first(version, aliases)[:2]]
