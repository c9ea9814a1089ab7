import difflib
from collections.abc import Iterator
from dataclasses import replace

from fsdplint_rules.facts import Facts, Option
from fsdplint_rules.findings import Hit
from fsdplint_rules.settings import writing
from fsdplint_rules.settings.review import fix, hit, review, shown
from fsdplint_rules.settings.view import PREFIX, View


def check(facts: Facts) -> Iterator[Hit]:
    return review(facts, _unknown)


def _unknown(view: View) -> Iterator[Hit]:
    if not view.active:
        return
    for option in view.options if view.table.strict_outside else ():
        if option.key.startswith(PREFIX) and view.key(view.name(option)):
            yield hit(view, option, "outside", section=view.table.section)
    for option in view.entries:
        key = view.key(view.name(option))
        if view.table.strict_outside and getattr(option, "syntax", None) == "flag" and not (key and key.flag):
            yield _with_nearest(view, option, "flag")
        elif not view.reads(option) and (found := _dropped(view, option)):
            yield found


def _dropped(view: View, option: Option) -> Hit | None:
    name, table = view.name(option), view.table
    if option.known and option.children is None:
        asks_nothing = option.value is None or shown(option.value).lower() == shown(table.harmless.get(name)).lower()
        if asks_nothing:
            return None
    later = [key for key in table.keys if key.name == name and not key.reaches(view.release)]
    if later:
        found = replace(hit(view, option, "too-new", library=table.library, since=later[0].since), warning=True)
        return None if shown(option.value) == shown(later[0].default) else found
    meant = view.key(table.foreign.get(name) or "")
    if meant is None:
        return _with_nearest(view, option, "dropped")
    same = view.with_entry(meant.name, option) == view.value(meant.name)
    if same or view.option(meant.name) or not view.holds(meant.used):
        return None
    return _renamed(view, option, meant.name, "dropped")


def _with_nearest(view: View, option: Option, message: str) -> Hit:
    name = view.name(option)
    known = [key.name for key in view.table.keys if key.covers(view.release) and "." not in key.name]
    nearest = difflib.get_close_matches(name.lower().replace("-", "_"), known, n=1, cutoff=0.75)
    if name in view.table.foreign:
        nearest = [other for other in known if other == view.table.foreign[name]]
    if nearest and nearest[0] != name:
        return _renamed(view, option, nearest[0], message)
    # The program may read the key itself.
    return replace(hit(view, option, message, advice="Remove it."), warning=message == "dropped")


def _renamed(view: View, option: Option, name: str, message: str) -> Hit:
    key = writing.spelled_like(option, name)
    found = hit(view, option, message, advice=f"Did you mean `{key}`?")
    if view.option(name):
        return replace(found, warning=message == "dropped")
    return replace(found, fix=fix(f"Rename it to `{key}`; the option then takes effect", writing.rename(option, key)))
