"""The one object through which the analysis asks about files other than Python."""

from __future__ import annotations

import functools
import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from fsdplint.configs import documents, readers, resolved
from fsdplint.configs.files import Files, Read
from fsdplint.configs.launch import Launch
from fsdplint.configs.launched import Launched, commented_words
from fsdplint.configs.options import constant, named, site_of
from fsdplint.configs.survey import Survey
from fsdplint.configs.versions import Versions
from fsdplint_rules.facts import Configured, Option, Wrapper

_STATED = {
    "ddp": (Wrapper.DDP,),
    "fsdp1": (Wrapper.FSDP1,),
    "fsdp2": (Wrapper.FSDP2,),
    "deepspeed": (Wrapper.DEEPSPEED, Wrapper.ZERO3),
}
_LAUNCHER_CONFIG = re.compile(r"(?:^|[\r\n])distributed_type *: *['\"]?(?:FSDP|DEEPSPEED)")
_UNDECODED = re.compile("[\udc80-\udcff]")  # what `decode` leaves of bytes that are not UTF-8
_TRAINING_CONFIG = re.compile(
    r"(?:distributed_type|fsdp\w*|zero_optimization|deepspeed|save_only_model|trainer)['\"]? *:"
    r"|_target_ *: *\w*lightning|- *(?:py)?torch *[=<>~]"
)


class Evidence:
    """Nothing is read until it is asked for, and nothing twice: make a new one when a file changes.

    `files` are all of the project's, Python too, as absolute paths. `read` gives one's bytes, or None.
    """

    def __init__(
        self,
        root: str,
        files: Iterable[str],
        read: Read,
        sharding: str | None = None,
        target_versions: Mapping[str, str] | None = None,
    ) -> None:
        self._files = Files(root, files, read)
        self._sharding = sharding
        self._stated = dict(target_versions or {})
        self._versions = Versions(self._files, self._stated)
        self._survey = Survey(self._files, self._versions)
        self.launched = Launched(self._files, self._survey)
        self._launches: dict[str, tuple[Launch, ...]] = {}

    @property
    def versions(self) -> Mapping[str, SpecifierSet]:
        """As `Job.versions`, for the project's root. All three Lightning packages count as "lightning"."""
        return self._versions.at(self._files.root)

    def versions_for(self, file: str) -> Mapping[str, SpecifierSet]:
        """The same for one file, which may lie in a folder with requirements of its own."""
        return self._versions.at(os.path.dirname(file))

    def launches(self, script: str) -> tuple[Launch, ...]:
        """The few distinct ways in which a script is started; empty when nothing is known.

        A launch's `wrapper` holds only for the framework that its `via` names, and its `assumption` only for the
        facts that rest on it.
        """
        if script not in self._launches:
            found = self._survey.launches(script)
            self._launches[script] = tuple(_as_stated(found, _STATED[self._sharding]) if self._sharding else found)
        return self._launches[script]

    def trainer_launch(self, options: Sequence[Option], launch: Launch | None, *, complete: bool = True) -> Launch:
        """What Transformers' Trainer does, given the keywords of its `TrainingArguments`.

        Pass `launch.arguments` for ones that are parsed from the command line or not in view. A keyword that is
        not a constant is taken from there too. `complete` is False when there are `**` keywords.
        """
        launch = launch or Launch()
        base = Launch(distributed=launch.distributed) if launch.via == "lightning" else launch
        given = {option.key: option for option in (() if complete else launch.arguments)}
        for option in options:
            vague = not option.known and option.children is None
            given[option.key] = (named(launch.arguments, option.key) if vague else None) or option
        deepspeed, fsdp = given.get("deepspeed"), given.get("fsdp")
        if deepspeed and (deepspeed.children is not None or constant(deepspeed)):
            result = self.deepspeed_launch(deepspeed, base)
        else:
            expanded = [self.expand(option) if key == "fsdp_config" else option for key, option in given.items()]
            result = resolved.of_trainer(expanded, base, self._versions_near(fsdp), complete=complete)
        borrowed = any(option in launch.arguments for option in (deepspeed, fsdp))
        return replace(result, assumption=result.assumption or launch.assumption) if borrowed else result

    def plugin_launch(self, options: Sequence[Option], launch: Launch | None, *, complete: bool = True) -> Launch:
        """What an `Accelerator` does, given the keywords of its `FullyShardedDataParallelPlugin`.

        Give a member of an enum by its name: "NO_SHARD". `site` is None unless a line names the version.
        """
        versions = self._versions_near(next(iter(options), None))
        return resolved.of_plugin(options, launch or Launch(), versions, complete=complete)

    def deepspeed_launch(self, option: Option | None, launch: Launch | None) -> Launch:
        """What a DeepSpeed engine does, given its config: a path, a mapping, or a `DeepSpeedPlugin`'s keywords.

        With None, or a value that is not a constant, the launch's config holds. For ZeRO-3, `layout_site` is the
        line to blame for `gathers_on_save`.
        """
        launch = launch or Launch()
        option = named(option.children or (), "hf_ds_config") or option if option else None
        given = named(launch.arguments, "deepspeed_config") or named(launch.arguments, "deepspeed")
        if given and (option is None or (option.children is None and not constant(option))):
            return replace(resolved.of_deepspeed(self.expand(given), launch), assumption=launch.assumption)
        return resolved.of_deepspeed(self.expand(option) if option else None, launch)

    def expand(self, option: Option) -> Option:
        """An option whose value names a JSON or YAML file of the project, with that file as its `children`.

        Any other comes back as it is. Do this to `fsdp_config` before it goes into a `Configured` event.
        """
        return self._survey.expand(option)

    def events(self) -> tuple[Configured, ...]:
        """The settings in config files and launch flags. Judge each with `versions_for(event.at.site.file)`."""
        return self._events

    @functools.cached_property
    def _events(self) -> tuple[Configured, ...]:
        return tuple(dict.fromkeys(readers.events(self._files, self._survey)))

    @functools.cached_property
    def problems(self) -> tuple[tuple[str, str], ...]:
        """Pairs of a file and why it cannot be read, for FSDP001: only files that plainly bear on training."""
        return tuple(
            (file, str(self._files.unreadable[file]))
            for wanted in ("config", "script", "versions")
            for file in self._files.of(wanted)
            if self._is_missed(file, wanted)
        )

    def _is_missed(self, file: str, kind: str) -> bool:
        files, text = self._files, self._files.text(file)
        if kind != "config":
            # A `.job` or `.sub` file may be binary, and no script at all.
            return file in files.unreadable and (kind == "versions" or ".py" in text)
        launcher = "distributed_type" in text and _LAUNCHER_CONFIG.search(text)
        deepspeed = file.endswith(".json") and '"zero_optimization"' in text
        if (launcher or deepspeed) and not documents.TEMPLATE.search(text):
            return not files.document(file) and file in files.unreadable
        # Any other config may be a template, which no parser reads. Bytes that are not text have no such excuse.
        if text.isascii() or not _TRAINING_CONFIG.search(text):
            return False
        if _UNDECODED.search(text) or not file.endswith(".json"):  # or it may be a tokenizer's vocabulary, and long
            files.document(file)
        return isinstance(files.unreadable.get(file), documents.Undecodable)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Differs whenever an answer could. It parses nothing, and an edit to a Python file leaves it alone."""
        files = self._files
        digest = hashlib.sha256(repr((files.root, self._sharding, sorted(self._stated.items()))).encode())
        for file in (*files.of("config"), *files.of("script"), *files.of("versions")):
            digest.update(b"\0".join((os.fsencode(file), files.data(file), b"")))
        # Python files count only by their names: as what a command starts, and as what makes a folder a project.
        words = {word for file in files.of("script") for word in re.findall(r"\w+", files.text(file))} | {"__main__"}
        commented = " ".join(word for file in files.of("config") for word in commented_words(files.text(file)))
        words.update(re.findall(r"\w+", commented))
        started = [file for file in files.of("python") if re.findall(r"\w+", os.path.basename(file))[0] in words]
        digest.update(repr((started, sorted(files.script_folders))).encode())
        return digest.hexdigest()

    def _versions_near(self, option: Option | None) -> Mapping[str, SpecifierSet]:
        site = site_of(option)
        return self.versions_for(site.file) if site else self.versions


def _as_stated(found: Sequence[Launch], wrappers: tuple[Wrapper, ...]) -> list[Launch]:
    """Configs that agree with the setting still give the details."""
    agreeing = [replace(launch, via="setting") for launch in found if launch.wrapper in wrappers]
    if len(agreeing) == 1:
        return [replace(agreeing[0], assumption=None)]
    arguments = found[0].arguments if len(found) == 1 and not found[0].assumption else ()
    return [Launch(wrappers[0], distributed=True, arguments=arguments, via="setting"), *agreeing]
