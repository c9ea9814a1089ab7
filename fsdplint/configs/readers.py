"""The settings that config files and launch flags give to each reader, for the settings rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fsdplint.configs import recipes
from fsdplint.configs.files import Files
from fsdplint.configs.options import named, site_of, text_of
from fsdplint.configs.survey import Run, Survey
from fsdplint.configs.words import UNKNOWN
from fsdplint_rules.facts import At, Configured, Option


def events(files: Files, survey: Survey) -> Iterator[Configured]:
    """A file that commands name is judged with their flags, which can mend it as well as break it."""
    launched = {run.config for run in survey.runs}
    for file, launch in survey.launcher_configs.items():
        # A test's config may be wrong on purpose.
        if file not in launched and not files.is_for_tests(file) and _about_fsdp(launch.options):
            yield Configured(At(launch.site), "launcher", launch.options)
    for run in survey.runs:
        yield from _of_run(run, survey)
    given = {recipes.named_by(run.start, files) for run in survey.runs if recipes.is_trainers(run.launch.arguments)}
    for file, reader, node in recipes.in_files(files):
        options = node.children or ()
        if options and (file not in given or reader != "trainer"):
            at = At(site_of(named(options, "fsdp", "fsdp_config") or options[0]))
            yield Configured(at, reader, _expanded(options, survey) if reader == "trainer" else options, node.complete)


def _of_run(run: Run, survey: Survey) -> Iterator[Configured]:
    launch = run.launch
    if run.start.launcher == "accelerate" and _about_fsdp(launch.options):
        complete = run.start.complete or run.config is not None
        yield Configured(At(launch.site), "launcher", launch.options, complete)
    if recipes.is_trainers(launch.arguments) and not recipes.is_axolotls(launch.arguments):
        at = At(run.start.site, assumptions=(launch.assumption,) if launch.assumption else ())
        complete = all(UNKNOWN not in word for word in run.start.positionals)
        yield Configured(at, "trainer", _expanded(launch.arguments, survey), complete, launch.options)


def _about_fsdp(options: Sequence[Option]) -> bool:
    return any(option.key.startswith("fsdp") or text_of(option).upper().startswith("FSDP") for option in options)


def _expanded(options: Sequence[Option], survey: Survey) -> tuple[Option, ...]:
    return tuple(survey.expand(option) if option.key == "fsdp_config" else option for option in options)
