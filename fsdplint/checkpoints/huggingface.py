"""What the folders of `save_pretrained`, Transformers' Trainer and Accelerate's `save_state` must hold.

None of them lists its files, but each writes them in a known order.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from fsdplint.checkpoints.contents import DAMAGED, MISSING, Checkpoint, Entry, Problem
from fsdplint.checkpoints.files import inside, read_small
from fsdplint.checkpoints.limits import Limits
from fsdplint.checkpoints.pickles import attributes

WEIGHTS = re.compile(r"(diffusion_)?(pytorch_|adapter_)?model([-_.][\w.-]*)?\.(safetensors|bin)")
DCP_FOLDER = re.compile(r"(pytorch_model_fsdp|optimizer)_\d+")
STATE = re.compile(
    r"(random_states|custom_checkpoint)_\d+\.pkl|rng_state(_\d+)?\.pth|training_args\.bin"
    r"|(optimizer|scheduler|scaler)(_\d+)?\.(bin|pt)"
)
NUMBERED = re.compile(r"(tmp-)?checkpoint[-_]\d+")
_INDEX = re.compile(r".*\.(safetensors|bin)(\.\w+)?\.index(\.\w+)?\.json")
_PART = re.compile(r"(.*model.*)-(\d{5})-of-(\d{5})\.(safetensors|bin)")
_JSON = re.compile(r"((adapter_|generation_|tokenizer_)?config|tokenizer|special_tokens_map|trainer_state)\.json")
_MARK = re.compile(r"(random_states|custom_checkpoint)_\d+\.pkl|pytorch_model_fsdp_\d+")
_ACCELERATES = re.compile(r"optimizer(\.bin|_\d+(\.bin)?)")
_TRAINERS = re.compile(r"(optimizer|scheduler)\.pt|rng_state(_\d+)?\.pth|global_step\d+")
_RNG = re.compile(r"rng_state(?:_(\d{1,9}))?\.pth|random_states_(\d{1,9})\.pkl")
TRAINER_STATE = "trainer_state.json"


def is_huggingface(names: list[str]) -> bool:
    if TRAINER_STATE in names and _any(_TRAINERS, names):
        return True
    return _any(WEIGHTS, names) or _any(_INDEX, names) or _any(_MARK, names)


def is_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(name))


def is_checked_json(name: str) -> bool:
    return bool(_JSON.fullmatch(name) or _INDEX.fullmatch(name))


def rng_ranks(root: Entry) -> set[int]:
    """The ranks whose random states are in the folder."""
    matches = (_RNG.fullmatch(str(key)) for key, _ in root.children)
    return {int(match[1] or match[2] or 0) for match in matches if match}


def training_arguments(root: Entry) -> Mapping[str, object]:
    return attributes(dict(root.children).get("training_args.bin", root).source)


def check_folder(directory: Path, names: list[str], limits: Limits, checkpoint: Checkpoint) -> Iterator[Problem]:
    """What is absent or unreadable, given what was read into `checkpoint`."""
    for name in filter(_JSON.fullmatch, names):
        yield from _check_json(directory / name, limits)
    indexes = list(filter(_INDEX.fullmatch, names))
    for name in indexes:
        yield from _check_weight_map(directory / name, limits)
    if not indexes:
        yield from _check_parts(names)
    yield from _check_last_file(directory.resolve().name, names)
    held = [str(key) for key, _ in checkpoint.root.children] if checkpoint.root else []
    bare = all(STATE.fullmatch(name) or _ACCELERATES.fullmatch(name) for name in held)
    if bare and TRAINER_STATE in names and _any(_TRAINERS, names) and not (checkpoint.problems or checkpoint.unread):
        text = "the Trainer's checkpoint holds no weights, in any form"
        yield Problem(MISSING, text, file="model.safetensors", unfinished=True)


def _any(pattern: re.Pattern[str], names: list[str]) -> bool:
    return any(map(pattern.fullmatch, names))


def _check_json(path: Path, limits: Limits) -> Iterator[Problem]:
    try:
        json.loads(read_small(path, limits))
    except (ValueError, RecursionError):
        yield Problem(DAMAGED, "it is not valid JSON", file=path.name)


def _check_weight_map(index: Path, limits: Limits) -> list[Problem]:
    try:
        names = sorted(set(json.loads(read_small(index, limits))["weight_map"].values()))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return [Problem(DAMAGED, "it is not a map of weights to files", file=index.name)]
    absent = [name for name in names if not ((path := inside(index.parent, name)) and path.is_file())]
    return [Problem(MISSING, f"the file is not there; {index.name} lists it", file=str(name)[:255]) for name in absent]


def _check_parts(names: list[str]) -> Iterator[Problem]:
    """For weights in several files that have no index, which is written after them."""
    sets: dict[tuple[str, int, str], set[int]] = defaultdict(set)
    for match in filter(None, map(_PART.fullmatch, names)):
        if WEIGHTS.fullmatch(match[0]):
            sets[match[1], int(match[3]), match[4]].add(int(match[2]))
    for (stem, count, suffix), present in sets.items():
        if len(present) < count:
            first = next(number for number in range(1, count + 1) if number not in present)
            text = f"the save did not finish: there are {len(present):,} of {count:,} parts, and no index"
            yield Problem(MISSING, text, file=f"{stem}-{first:05}-of-{count:05}.{suffix}")
        elif count > 1:
            text = "`save_pretrained` writes this index last, and `from_pretrained` cannot find the parts without it"
            yield Problem(MISSING, text, file=f"{stem}.{suffix}.index.json")


def _check_last_file(folder: str, names: list[str]) -> Iterator[Problem]:
    if TRAINER_STATE in names or any(name.startswith("random_states_") for name in names):
        return
    fsdp = bool(NUMBERED.fullmatch(folder)) and any(name.startswith("pytorch_model_fsdp") for name in names)
    accelerated = fsdp or _any(_ACCELERATES, names)
    # A training loop of one's own may write `optimizer.pt` or `scheduler.pt` too, so these alone say nothing.
    if "training_args.bin" in names:
        by_trainer = accelerated or _any(_TRAINERS, names)
    else:
        by_trainer = accelerated and (_any(_TRAINERS, names) or (fsdp and folder.startswith("checkpoint-")))
    if by_trainer and "scheduler.bin" not in names:
        text = "the Trainer writes this file last, so the save did not finish"
        yield Problem(MISSING, text, file=TRAINER_STATE, unfinished=True)
    elif accelerated:
        text = "`save_state` writes the RNG states last, so it did not finish, and a resume draws other random numbers"
        yield Problem(MISSING, text, file="random_states_0.pkl", unfinished=True)
