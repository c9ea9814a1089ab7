import difflib
import re
from collections.abc import Iterator
from dataclasses import replace

from fsdplint_rules.facts import Facts, Option
from fsdplint_rules.findings import Hit
from fsdplint_rules.preconditions import fails_today
from fsdplint_rules.settings.review import clause_hits, fix, hit, review, shown
from fsdplint_rules.settings.tables import Key
from fsdplint_rules.settings.view import View, as_boolean, words
from fsdplint_rules.settings.writing import set_value


def check(facts: Facts) -> Iterator[Hit]:
    return review(facts, _invalid)


def _invalid(view: View) -> Iterator[Hit]:
    # A value that is right for the other FSDP version is FSDP503's.
    explained = [option for _, option in view.firing(view.table.no_effect)]
    for key in view.table.keys if view.active else ():
        option = view.option(key.name) if key.covers(view.release) else None
        if option is None or not option.known or option.children is not None or option in explained:
            continue
        if view.holds(key.checked) and (found := _BY_TYPE[key.type](view, key, option)):
            yield found
    yield from clause_hits(view, view.table.invalid)


def _refused(view: View, key: Key, option: Option, expected: str, better: object = None, *, sure: bool = True) -> Hit:
    found = hit(view, option, "refused", expected=expected, error=key.error or _ERRORS[key.type])
    if better is None:
        return found
    meant = fails_today(sure, "that is a guess at what was meant")
    return replace(found, fix=fix(f"Write {shown(better)}", set_value(option, better), needs=(meant,)))


def _boolean(view: View, key: Key, option: Option) -> Hit | None:
    return _refused(view, key, option, "true or false") if as_boolean(option.value) is None else None


def _truth(view: View, key: Key, option: Option) -> Hit | None:
    if not isinstance(option.value, str) or as_boolean(option.value) is not False:
        return None
    repair = fix("Write a real false; the option, which is on today, goes off", set_value(option, False))
    return replace(hit(view, option, "true-text"), fix=repair)


def _choice(view: View, key: Key, option: Option) -> Hit | None:
    if view.value(key.name) in key.values:
        return None
    text, names = str(option.value).strip().upper(), [str(value) for value in key.values]
    close = [name for name in names if text and name.startswith(text)]
    close = [text] if text in names else close or difflib.get_close_matches(text, names, n=1, cutoff=0.7)
    better = key.values[names.index(close[0])] if len(close) == 1 else None
    return _refused(view, key, option, f"one of {', '.join(names)}", better, sure=text in names)


def _words(view: View, key: Key, option: Option) -> Hit | None:
    if all((word.lower() if key.any_case else word) in key.values for word in words(option.value)):
        return None
    return _refused(view, key, option, f"true, or some of the words {', '.join(key.values)} with spaces between")


def _integer(view: View, key: Key, option: Option) -> Hit | None:
    value = option.value
    if type(value) is int or (key.quoted and isinstance(value, str) and isinstance(view.value(key.name), int)):
        return None
    try:
        number = float(str(value).replace(",", ""))
    except ValueError:
        number = 0.5
    if key.floats and isinstance(value, float) and number.is_integer():
        return None
    return _refused(view, key, option, "an integer, written out", int(number) if number.is_integer() else None)


def _names(view: View, key: Key, option: Option) -> Hit | None:
    listed = isinstance(option.value, list | tuple)
    text = ",".join(words(option.value)) if listed else str(option.value)
    if (key.lists or not listed) and not re.search(r"\s", text):
        return None
    expected = "one text of class names, with commas and no spaces"
    return _refused(view, key, option, expected, ",".join(re.findall(r"[\w.]+", text)) or None)


def _pattern(view: View, key: Key, option: Option) -> Hit | None:
    try:
        re.compile(str(option.value))
    except (re.error, RecursionError, OverflowError):
        return _refused(view, key, option, "a regular expression")
    return None


def _any(view: View, key: Key, option: Option) -> Hit | None:
    return None


_BY_TYPE = {
    "boolean": _boolean,
    "truth": _truth,
    "choice": _choice,
    "words": _words,
    "integer": _integer,
    "names": _names,
    "pattern": _pattern,
    "any": _any,
}
_ERRORS = {
    "boolean": "ValueError: invalid truth value",
    "choice": "ValueError",
    "names": "ValueError: Could not find the transformer layer class",
    "pattern": "re.error",
}
