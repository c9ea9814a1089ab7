import posixpath
import re
from collections.abc import Iterator

from fsdplint_rules.facts import Facts, FileOp, Layout, Path, Save, Sink, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Insert, Part, Replace
from fsdplint_rules.places import Site
from fsdplint_rules.preconditions import ONLY_MENDS
from fsdplint_rules.repairs.parts import first_of
from fsdplint_rules.urls import is_url

_URL = re.compile(r"(?!file:)([a-z][a-z0-9+]+)://")
_MAKE_PARENT = "{{pathlib.Path}}({0}).parent.mkdir(parents=True, exist_ok=True)"


def check(facts: Facts) -> Iterator[Hit]:
    for save in facts.of(Save):
        path = save.path
        if path is not None and save.is_export and is_url(path.text):
            yield Hit("export", save.at)
        if path is None or save.sink not in (Sink.FABRIC, Sink.LIGHTNING):
            continue
        if save.wrapper not in (Wrapper.FSDP1, Wrapper.FSDP2):
            continue
        if url := _URL.match(path.text):
            yield Hit("url", save.at, {"scheme": url[1]}, notes=((path.site, "the path is given here"),))
        elif save.sink is Sink.FABRIC and save.layout is Layout.FULL and (folder := _missing_folder(facts, save, path)):
            paths = (other.path for other in facts.of(Save) if other.at.site == save.at.site and other.path)
            fix = None if any(is_url(each.text) for each in paths) else _make(save.at.site)
            yield Hit("folder", save.at, {"folder": folder}, warning=True, fix=fix)


def _missing_folder(facts: Facts, save: Save, path: Path) -> str | None:
    """The parent, if it is a known relative name and nothing in the program can have made it."""
    folder = Path(posixpath.normpath(posixpath.dirname(path.text)))
    if not save.at.whole or not folder.literal or folder.text.startswith((".", "/")):
        return None
    made = [op.path for op in facts.of(FileOp) if op.op == "mkdir" and op.at.site != save.at.site]
    made += [other.path for other in facts.of(Save) if other.path and other.layout is Layout.SHARDED]
    for other in made:
        if other.text.startswith("{") or Path(posixpath.normpath(other.text)).within(folder):
            return None
    return folder.text


def _make(site: Site | None) -> Fix | None:
    if site is None:
        return None
    path, name = Part(site, ("0:path",)), "{{new:checkpoint_path}}"
    make = Insert(site, _MAKE_PARENT, (Part(site, ("0:path", "pure")),), before=True)
    named = (
        Insert(site, name + " = {0}\n" + _MAKE_PARENT.replace("{0}", name), (path,), before=True),
        Replace(path, name),
    )
    return Fix("Create the folder first", (first_of(make, named),), (ONLY_MENDS,))
