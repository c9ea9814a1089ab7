"""Every guess that the analysis and the rules make, where the code in view does not decide a matter."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(eq=False)
class Heuristic:
    """Call it with whether it applies. `benchmarks/ablation.py` switches each off in turn."""

    reason: str
    on: bool = True
    uses: int = 0

    def __call__(self, applies: object = True) -> bool:
        self.uses += bool(applies)
        return self.on and bool(applies)
