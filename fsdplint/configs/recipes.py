"""Files and flags that hold the keywords of `TrainingArguments`, and axolotl's recipes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fsdplint.configs import documents, hydra
from fsdplint.configs.commands import Start
from fsdplint.configs.files import Files
from fsdplint.configs.options import constant, mappings, merged, named, site_of, text_of
from fsdplint_rules.facts import Option
from fsdplint_rules.settings.view import as_boolean, words

# Scripts with their own parsers borrow `--gradient_checkpointing` and `--output_dir`, but hardly these.
_ONLY_TRAINER = ("save_only_model", "save_strategy", "eval_strategy", "evaluation_strategy", "load_best_model_at_end")
_TRAINER = (*_ONLY_TRAINER, "per_device_train_batch_size", "num_train_epochs", "output_dir")
_STRATEGIES = {"full_shard", "shard_grad_op", "no_shard", "hybrid_shard", "hybrid_shard_zero2", "auto_wrap"}
_AXOLOTL = ("datasets", "pretraining_dataset", "micro_batch_size", "sequence_len")
_TARGETS = {"TrainingArguments": "trainer", "FullyShardedDataParallelPlugin": "plugin"}


def is_trainers(options: Sequence[Option]) -> bool:
    """Whether these are meant for `TrainingArguments`."""
    fsdp = named(options, "fsdp")
    if fsdp and fsdp.children is not None:
        return False
    if _STRATEGIES.intersection(words(constant(fsdp))):
        return fsdp is not None and (len(options) == 1 or named(options, *_TRAINER, "fsdp_config") is not None)
    tuned = fsdp and named(options, "fsdp_config") and named(options, *_TRAINER)
    return bool(tuned or named(options, *_ONLY_TRAINER))


def is_axolotls(options: Sequence[Option]) -> bool:
    return named(options, "base_model") is not None and named(options, *_AXOLOTL) is not None


def in_files(files: Files) -> Iterator[tuple[str, str, Option]]:
    """Each file, its reader, and the mapping that this reader gets."""
    for file, document in files.mentioning("fsdp", "FullyShardedDataParallelPlugin", "save_only_model"):
        options = document.children or ()
        complete = document.complete and named(options, "defaults", "include", "extends", "_base_") is None
        if is_axolotls(options):
            yield file, "axolotl", document
        elif is_trainers(options) and not hydra.target(document) and not named(options, "_n_gpu", "__cached__setup"):
            yield file, "trainer", replace(document, complete=complete)
        for node, _ in mappings(document):
            package, _, name = hydra.target(node).replace("Seq2Seq", "").rpartition(".")
            if name in _TARGETS and package.startswith(("transformers", "accelerate")):
                yield file, _TARGETS[name], replace(node, children=hydra.arguments(node), complete=complete)


def named_by(start: Start, files: Files) -> str | None:
    """The recipe that a command gives its script."""
    paths = [text_of(named(start.arguments, "config")), *start.positionals]
    for path in paths:
        found = files.find(path, start.folder, "config") if path.endswith((".yaml", ".yml", ".json")) else []
        document = files.document(found[0]) if len(found) == 1 else None
        if document and named(document.children or (), *_TRAINER, "fsdp"):
            return found[0]
    return None


def arguments(start: Start, files: Files) -> tuple[Option, ...]:
    """A script's flags over its recipe's keys."""
    recipe = named_by(start, files)
    document = files.document(recipe) if recipe else None
    return merged((document.children or ()) if document else (), map(_parsed, start.arguments))


def _parsed(flag: Option) -> Option:
    if flag.key == "fsdp" and flag.known and as_boolean(flag.value) is not None:
        return replace(flag, value=as_boolean(flag.value))
    if flag.key in ("fsdp_config", "deepspeed") and text_of(flag).startswith("{"):
        try:
            inline = documents.parse("", text_of(flag).encode(errors="replace"), syntax="json")
        except documents.Unreadable:
            return replace(flag, known=False)
        return replace(flag, value=None, children=_placed(inline, flag).children)
    return flag


def _placed(option: Option, flag: Option) -> Option:
    """JSON inside a flag is reported at the flag, and gets no fix."""
    children = None if option.children is None else tuple(_placed(inner, flag) for inner in option.children)
    return Option(option.key, option.value, option.known, key_site=site_of(flag), children=children)
