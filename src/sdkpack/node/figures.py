"""The figures that one run of a benchmark gives."""

import math
import re
from dataclasses import dataclass, field

NUMBER = r"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"


@dataclass
class Figures:
    figures: dict[str, float] = field(default_factory=dict)
    minor: set[str] = field(default_factory=set)  # small sizes and sums, too noisy to compare
    warnings: list[str] = field(default_factory=list)
    problem: str = ""

    def add(self, name: str, text: str, minor: bool = False) -> None:
        """Ignores N/A. A name that comes again is numbered."""
        if re.fullmatch(NUMBER, text) and math.isfinite(value := float(text)):
            names = (f"{name} #{n}" if n > 1 else name for n in range(1, len(self.figures) + 2))
            name = next(name for name in names if name not in self.figures)
            self.figures[name] = value
            self.minor |= {name} if minor else set()
