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


# Names, and the language.
RANK_NAMES = Heuristic("A value from outside the program that is named `rank`, `is_master` or the like is one.")
METHOD_BY_NAME = Heuristic("A method of an object of unknown class is the project's method of that name.")
FIELD_HOLDS_WHAT_IS_GIVEN = Heuristic("A function that the project puts into a field of a class stands for any other.")
RANK_LIKE_NAMES = Heuristic("A value from outside the program whose name suggests a rank may differ by rank.")
SUBGROUP_NAMES = Heuristic("The `rank` of an unknown `mesh`, `group` or `lora` object is not the process's.")
NAMED_LIKE_A_COLLECTIVE = Heuristic("An unknown function that is named after one of torch's collectives is one.")
UNRESOLVED_METHOD = Heuristic("An unknown method may communicate if one of the project's methods of that name can.")
RANK_OR_CONSTANT = Heuristic("`get_rank() if distributed else 0` is the rank: one process has nothing to report.")
DEPTH_COUNTER = Heuristic("What a context manager adds one to is its depth, which is then at least one.")

# Ranks and collectives.
NO_SHARD_BY_NAME = Heuristic("A value that equals `NO_SHARD` is the sharding strategy of the FSDP1 model in view.")
FLAG_NAMES_WRAPPER = Heuristic("A flag such as `use_fsdp` is set exactly when the model has that wrapper.")
BACKEND_FLAG_MAY_BE_OFF = Heuristic("A helper's flag such as `use_fsdp` may never be set for a caller on one rank.")
FLAG_OF_OTHER_BACKEND = Heuristic("A flag such as `fsdp` is off in a program that wraps its models only in other ways.")
SHARD_TEST_MAY_FAIL = Heuristic(
    "A helper that tests for a DTensor may get only whole tensors from a caller on one rank."
)
OPTIONAL_MAY_BE_ABSENT = Heuristic("A value that a helper tests for None may always be None for a caller on one rank.")
NAMED_RANKS_MAY_BE_ALL = Heuristic("A test that lets in all of the first node, as `rank in (0, 1)`, may let in all.")
CALLER_HAS_OTHER_HALF = Heuristic("With no caller in view, a barrier that rank 0 skips is half of 'rank 0 goes first'.")
WORKERS_TAKE_ORDERS = Heuristic("Ranks that receive in a loop without rank 0 serve it, and it can send from anywhere.")
BROADCAST_SENDS_WEIGHTS = Heuristic("Any broadcast between a load on one rank and the next step sends those weights.")

# Files.
RESULT_AWAITS_LAST_ROUND = Heuristic(
    "In a loop, a function that mentions `result` may find the last round's future in an attribute that starts as None."
)
LAST_SAVE_IN_FOREGROUND = Heuristic("A loop that can also save in the foreground does so in its last round.")
ROTATION_KEEPS_TWO = Heuristic("Code that picks what to delete from a folder's listing spares a complete checkpoint.")
NODES_WRITE_A_COPY = Heuristic(
    "Equal weights that each node writes are for its own disk or do no harm, unless the program loads that path."
)
SIDE_FILE_OF_ONE_PROCESS = Heuristic("A side file is one process's, if it can be written in a run with no collective.")
POLLING_WAITS = Heuristic("A loop that looks at any file, between the write and the read, waits for the write.")
TRAINING_WAITS = Heuristic("A forward pass and a step, or a loop of steps or reductions, make the host wait somewhere.")
LATE_START_IS_APART = Heuristic("A function with no callers is one process until a helper of it starts the ranks.")
HELPER_SERVES_ONE_PROCESS = Heuristic(
    "A reduction in a helper, or a barrier over two calls down, may serve a script of one process too."
)

# Models, optimizers and their state.
ONLY_SHARDERS_SHARD = Heuristic("Another library shards a model in place only in a call that is named for such work.")
OPTIONS_ARE_DATA = Heuristic("A field of an options class that was never seen used as a model holds none.")
SETTINGS_BY_NAME = Heuristic("An unknown `tokenizer`, `processor` or `config` with a `save_pretrained` is no model.")
ADAPTER_BY_NAME = Heuristic("A parameter or a class with `lora` or `adapter` in its name is an adapter inside a block.")
UNDERSCORE_DISCARDS = Heuristic("What is assigned to `_` is not used again.")
NAMED_OPTIMIZER = Heuristic("Unknown code with an optimizer's name, given parameters or a model, builds one.")
NAMED_SCHEDULER = Heuristic("Unknown code with a scheduler's name, given an optimizer, builds one.")
NAMED_LIKE_A_STEP = Heuristic(
    "Unknown code with `state`, `moments` or `step` in its name may fill an optimizer's state."
)
SCALAR_ON_ALL_PATHS = Heuristic("What is a number or a string on one path is no model or optimizer on another.")
BUILT_BY_NAME = Heuristic("An unknown class, `from_pretrained` or `create_model` that is given no model wraps none.")
RESUME_BY_NAME = Heuristic("An option such as `--resume` or `--restart_from` asks for a resume.")
COUNTER_BY_NAME = Heuristic("A number such as `step` in the template of a load is the position of a resume.")

# Frameworks and configs.
CONFIG_BELONGS_TO_ITS_FOLDER = Heuristic("A config that lies beside one program is not for one in a sibling folder.")
DDP_BY_DEFAULT = Heuristic(
    "A script that leaves its wrapper to the launch runs under DDP, if nothing in view says more."
)
SCRIPT_NAMES_ITS_BACKEND = Heuristic("An Accelerate script that names FSDP or DeepSpeed is also started under it.")
HOOK_WAITS_AFTER_READ = Heuristic(
    "A hook that reads the Trainer's metrics and makes a collective does so in that order."
)
COMMONEST_CLASSES = Heuristic("Of the many classes that a script's configs give one node, the commonest stand for all.")
ONE_BUILDER_FOR_A_CLASS = Heuristic("Of the functions in configs that return one class, the commonest stands for all.")
LIBRARY_SETTINGS_AS_WRITTEN = Heuristic("No command overrides a library class's setting on which all configs agree.")

_RANK = r"rank|master|main_proc|is_main|leader|chief|is_zero|primary|process_index|proc_id|worker_id|shard_id|node_id"
_DUTY = r"_zero$|should_save|should_write|is_(writer|first|last|src|root|head|collect)|coordinator"


def _searches(pattern: str) -> Callable[[str], bool]:
    return functools.lru_cache(maxsize=65536)(lambda name: re.search(pattern, name, re.IGNORECASE) is not None)


names_a_rank = _searches(_RANK)
suggests_rank = _searches(f"{_RANK}|{_DUTY}")
suggests_group = _searches(r"mesh|group|(^|_)(pg|comm|dp|tp|pp|cp|ep)$|lora|peft")
