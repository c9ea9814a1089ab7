"""Every guess that the analysis and the rules make, where the code in view does not decide a matter."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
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


# Guesses that can make a finding. It is then a warning, and names the guess.
RANK_NAMES = Heuristic("A value from outside the program that is named `rank`, `is_master` or the like is one.")
METHOD_BY_NAME = Heuristic("A method of an object of unknown class is the project's method of that name.")
PATH_NAMES = Heuristic("An unknown `output_dir` or the like whose `mkdir` or `exists` is called is a `Path`.")

# Guesses that can only take a finding away.
RANK_LIKE_NAMES = Heuristic("A value from outside the program whose name suggests a rank may differ by rank.")
SUBGROUP_NAMES = Heuristic("The `rank` of an unknown `mesh`, `group` or `lora` object is not the process's.")
NAMED_LIKE_A_COLLECTIVE = Heuristic("An unknown function that is named after one of torch's collectives is one.")
UNRESOLVED_METHOD = Heuristic("An unknown method may communicate if one of the project's methods of that name can.")
RANK_OR_CONSTANT = Heuristic("`get_rank() if distributed else 0` is the rank: one process has nothing to report.")
SHARED_OR_OWN = Heuristic("`broadcast(name) if distributed else name` is the same on all ranks.")
DEPTH_COUNTER = Heuristic("What a context manager adds one to is its depth, which is then at least one.")

_RANK = r"rank|master|main_proc|is_main|leader|chief|is_zero|primary|process_index|proc_id|worker_id|shard_id|node_id"
_DUTY = r"_zero$|should_save|should_write|is_(writer|first|last|src|root|head|collect)|coordinator"


def _searches(pattern: str) -> Callable[[str], bool]:
    return functools.lru_cache(maxsize=65536)(lambda name: re.search(pattern, name, re.IGNORECASE) is not None)


names_a_rank = _searches(_RANK)
suggests_rank = _searches(f"{_RANK}|{_DUTY}")
suggests_group = _searches(r"mesh|group|(^|_)(pg|comm|dp|tp|pp|cp|ep)$|lora|peft")
is_path_name = _searches(r"(dir|path|folder|file|root)$")
