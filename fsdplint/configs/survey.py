"""Every way of starting a job that the project's files show, and which of them hold for one script."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fsdplint.configs import commands, launcher, lightning, recipes, resolved
from fsdplint.configs.commands import Start
from fsdplint.configs.files import Files
from fsdplint.configs.launch import Launch
from fsdplint.configs.options import child, count, named, site_of, text_of
from fsdplint.configs.versions import Versions
from fsdplint_rules import heuristics
from fsdplint_rules.facts import Option

MAX_LAUNCHES = 8
_MATTERS = re.compile(r"fsdp|deepspeed|strategy$|checkpointing|save_only_model|load_best|resume_from")


@dataclass(frozen=True)
class Run:
    """A command, and what it comes to under one of the config files that it can mean."""

    start: Start
    launch: Launch
    config: str | None = None
    decided: bool = True  # False when it leaves the choice to a config that it does not name


class Survey:
    def __init__(self, files: Files, versions: Versions) -> None:
        self._files = files
        self._versions = versions

    def expand(self, option: Option) -> Option:
        site = site_of(option)
        if option.children is not None or not text_of(option):
            return option
        found = self._files.find(text_of(option), os.path.dirname(site.file) if site else self._files.root, "config")
        document = self._files.document(found[0]) if len(found) == 1 else None
        return replace(option, children=document.children, complete=document.complete) if document else option

    def _of_launcher(self, options: tuple[Option, ...], folder: str) -> Launch:
        path = child(named(options, "deepspeed_config"), "deepspeed_config_file")
        return resolved.of_launcher(options, self._versions.at(folder), self.expand(path) if path else None)

    @functools.cached_property
    def launcher_configs(self) -> dict[str, Launch]:
        return {
            file: self._of_launcher(launcher.settings(file, None, self._files), os.path.dirname(file))
            for file in launcher.config_files(self._files)
        }

    @functools.cached_property
    def runs(self) -> list[Run]:
        return [run for start in commands.starts(self._files) for run in self._runs(start)]

    def _runs(self, start: Start) -> Iterator[Run]:
        arguments = recipes.arguments(start, self._files)
        size = _world_size(start)
        started = Launch(site=start.site, distributed=start.launcher != "python" and size != 1, world_size=size)
        if start.launcher == "accelerate":
            configs = launcher.named_files(start, self._files)
            for config in tuple(configs or ()) or (None,):
                options = launcher.settings(config, start, self._files)
                says = named(options, "distributed_type") is not None
                launch = self._of_launcher(options, start.folder) if says else started
                decided = configs is not None or launcher.names_backend(start)
                if configs and len(configs) > 1:
                    launch = replace(launch, assumption=self._runs_under(launch))
                yield Run(start, replace(launch, arguments=arguments), config, decided)
        elif options := launcher.from_environment(start):
            launch = self._of_launcher(options, start.folder)
            yield Run(start, replace(launch, world_size=size, distributed=size != 1, arguments=arguments))
        elif start.launcher == "fabric" and (strategy := named(start.flags, "strategy")):
            yield Run(start, replace(lightning.of_strategy(strategy), world_size=size, arguments=arguments))
        elif built := lightning.tied(start, self._files):
            yield from (Run(start, replace(launch, arguments=arguments)) for launch in built)
        else:
            decided = start.launcher != "python" or named(arguments, "fsdp", "deepspeed") is not None
            yield Run(start, replace(started, arguments=arguments), decided=decided)

    @functools.cached_property
    def _lightning(self) -> list[Launch]:
        return list(lightning.configs(self._files))

    @functools.cached_property
    def _for_trainers(self) -> list[Launch]:
        """Recipes and DeepSpeed configs. They act only on a script that parses such arguments."""
        found = []
        for _, reader, node in recipes.in_files(self._files):
            if reader == "trainer" and (fsdp := child(node, "fsdp")) and fsdp.value:
                found.append(Launch(site=site_of(fsdp), distributed=True, arguments=node.children or ()))
        for _, document in self._files.mentioning("zero_optimization"):
            if zero := child(document, "zero_optimization"):
                config = Option("deepspeed", key_site=zero.key_site, children=document.children)
                found.append(Launch(site=zero.key_site, distributed=True, arguments=(config,)))
        return found

    def launches(self, script: str) -> list[Launch]:
        own = [run for run in self.runs if script in (run.start.scripts or ())]
        decided = [run.launch for run in own if run.decided]
        if decided:
            # `torchrun` alone says nothing against the Trainer that a config builds.
            bare = all(launch.via == "command" for launch in decided)
            return self._distinct(decided + (self._assumed(self._near(self._lightning, script)) if bare else []))
        shared = self._shared(script, own)
        if not own:
            return shared
        start = own[0].launch
        return [replace(launch, arguments=launch.arguments or start.arguments) for launch in shared] or [start]

    def _shared(self, script: str, own: Sequence[Run]) -> list[Launch]:
        """The project's configs, for a script that is tied to none."""
        taken = {run.config for run in self.runs if run.start.scripts}
        free = [launch for file, launch in self.launcher_configs.items() if file not in taken]
        free += [run.launch for run in self.runs if run.start.scripts is None and run.launch.wrapper]
        free = [launch for launch in free if not self._is_anothers(launch, script)]
        by_python = bool(own) and all(run.start.launcher == "python" for run in own)
        tied = [] if by_python else [run for run in self.runs if run.start.scripts and run.launch.options]
        others = [run.launch for run in tied if not self._starts_other_example(run, script)]
        accelerate = self._near(free + [replace(launch, arguments=()) for launch in others], script)
        used = {site.file for launch in accelerate for site in (launch.site, launch.layout_site) if site}
        for_trainers = [launch for launch in self._for_trainers if not self._is_anothers(launch, script)]
        trainers = [one for one in self._near(for_trainers, script) if one.site and one.site.file not in used]
        # A config that other scripts are tied to, or that lies among other code, may not be meant for this one.
        meant = any(launch in free and not self._is_apart(launch, script) for launch in accelerate)
        doubtful = by_python or bool(trainers) or not meant
        return self._distinct(
            self._assumed(accelerate, always=doubtful)
            + self._assumed(self._near(self._lightning, script))
            + self._assumed(trainers, always=True)
        )

    def _near(self, launches: Sequence[Launch], script: str) -> list[Launch]:
        """In a repository of several projects, those that share the deepest folder with the script."""
        depths = [len(os.path.commonpath([launch.site.file, script])) if launch.site else 0 for launch in launches]
        deepest = max(depths, default=0)
        return [launch for launch, depth in zip(launches, depths, strict=True) if depth == deepest]

    def _is_anothers(self, launch: Launch, script: str) -> bool:
        """The config lies with tests, or with code in a folder that is neither above nor below the script's."""
        file = launch.site.file if launch.site else script
        if self._files.is_for_tests(file) and not self._files.is_for_tests(script):
            return True
        folder, own = os.path.dirname(file), os.path.dirname(script)
        owner = next((up for up in self._files.folders_up(folder) if up in self._files.script_folders), own)
        common = os.path.commonpath([owner, own])
        # At the top, `scripts/configs` may well serve `src`. Further down, such folders are separate examples.
        close = owner == folder or common != self._files.root or self._is_one_of_several(owner)
        return heuristics.CONFIG_BELONGS_TO_ITS_FOLDER(close and common not in (owner, own))

    def _starts_other_example(self, run: Run, script: str) -> bool:
        """Both the command and what it starts lie outside the script's folder, in one collection of programs."""
        own = os.path.dirname(script)
        commons = [os.path.commonpath([own, file]) for file in (run.start.site.file, *(run.start.scripts or ()))]
        nested = self._files.root not in commons or self._is_one_of_several(os.path.dirname(run.start.site.file))
        return heuristics.CONFIG_BELONGS_TO_ITS_FOLDER(nested and own not in commons)

    def _is_one_of_several(self, folder: str) -> bool:
        """Below the project's top, other folders of code lie beside it."""
        parent = os.path.dirname(folder)
        beside = (other for other in self._files.script_folders if other != folder and os.path.dirname(other) == parent)
        return self._files.root not in (folder, parent) and any(beside)

    def _is_apart(self, launch: Launch, script: str) -> bool:
        """The script and the config lie in different folders, each with code of its own."""
        file = launch.site.file if launch.site else script
        common = os.path.commonpath([os.path.dirname(file), os.path.dirname(script)])
        own = [folder for folder in self._files.folders_up(os.path.dirname(file)) if len(folder) > len(common)]
        return os.path.dirname(script) != common and not self._files.code_folders.isdisjoint(own)

    def _assumed(self, launches: Sequence[Launch], *, always: bool = False) -> list[Launch]:
        if not always and len({_behaviour(launch) for launch in launches}) < 2:
            return list(launches)
        return [replace(launch, assumption=self._runs_under(launch)) for launch in launches]

    def _runs_under(self, launch: Launch) -> str:
        return f"the script runs under {self._files.name(launch.site.file) if launch.site else 'this config'}"

    def _distinct(self, launches: Sequence[Launch]) -> list[Launch]:
        """One of each kind, since each costs an analysis. Past the limit, those that shard come first."""
        kinds: dict[object, Launch] = {}
        for launch in launches:
            arguments = [(one.key, _digest(self.expand(one))) for one in launch.arguments if _MATTERS.search(one.key)]
            model = text_of(child(launch.model, "_target_") or child(launch.model, "class_path"))
            kinds.setdefault((_behaviour(launch), launch.world_size == 1, launch.via, model, *arguments), launch)
        return sorted(kinds.values(), key=lambda launch: not (launch.wrapper and launch.wrapper.sharded))[:MAX_LAUNCHES]


def _digest(option: Option) -> object:
    if option.children is None:
        return option.value if option.key != "resume_from_checkpoint" else bool(option.value)
    wanted = re.compile(
        r"zero_optimization|stage(3_gather.*)?" if option.key in ("deepspeed", "zero_optimization") else ".*"
    )
    return tuple((inner.key, _digest(inner)) for inner in option.children if wanted.fullmatch(inner.key))


def _behaviour(launch: Launch) -> tuple[object, ...]:
    section = named(launch.options, "fsdp_config")
    recomputes = named(
        section.children or () if section else (), "fsdp_activation_checkpointing", "activation_checkpointing"
    )
    return (
        launch.wrapper,
        launch.layout,
        launch.use_orig_params,
        launch.policy,
        launch.ram_efficient,
        launch.gathers_on_save,
        str(recomputes.value).lower() == "true" if recomputes else False,
    )


def _world_size(start: Start) -> int | None:
    if total := named(start.flags, "num_processes"):
        return count(total)
    each = count(named(start.flags, "nproc_per_node", "nproc", "num_gpus", "devices"))
    nodes = named(start.flags, "nnodes", "num_nodes", "hostfile")
    return (each * (count(nodes) or 0 if nodes else 1) or None) if each else None
