from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Framework, Handover
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Precondition, Reimport


def check(facts: Facts) -> Iterator[Hit]:
    for given in facts.of(Handover):
        # Fabric takes any module, and calls any callback by name.
        is_checked = given.receiver is Framework.LIGHTNING or given.role == "strategy"
        if is_checked and given.package != given.receiver_package:
            values = {"name": given.class_name, "package": given.package, "wanted": given.receiver_package}
            notes = ((given.import_site, "it is imported here"),)
            yield Hit(given.role, given.at, values, notes=notes, fix=_reimport(facts, given))


def _reimport(facts: Facts, given: Handover) -> Fix | None:
    served = {other.receiver_package for other in facts.of(Handover) if other.import_site == given.import_site}
    if given.import_site is None or len(served) > 1:
        return None
    # The two distributions hold the same code, but Fabric's classes and the Trainer's take different arguments.
    twins = ("fabric" in given.package) == ("fabric" in given.receiver_package)
    reimport = Reimport(given.import_site, given.package, given.receiver_package)
    local = given.at.site is not None and given.at.site.file == given.import_site.file
    needed = (Precondition(twins, "check its arguments"), Precondition(local, "other users of that file get it too"))
    return Fix(f"Import it from `{given.receiver_package}`", (reimport,), needed)
