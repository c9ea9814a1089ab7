from collections.abc import Iterator

from fsdplint_rules.facts import Facts, Layout, Save, Sink, Wrapper
from fsdplint_rules.findings import Hit
from fsdplint_rules.intents import Fix, Insert, Part

_SWITCH = '{0}.accelerator.state.fsdp_plugin.set_state_dict_type("FULL_STATE_DICT")'


def check(facts: Facts) -> Iterator[Hit]:
    for save in facts.of(Save):
        if save.sink is Sink.TRANSFORMERS and _under_fsdp(save) and save.layout in (Layout.SHARDED, Layout.FLAT):
            notes = ((save.layout_site, "this makes the state dict type sharded"),)
            yield Hit("sharded", save.at, notes=notes, fix=_switch_to_full(save))


def _under_fsdp(save: Save) -> bool:
    return save.wrapper in (Wrapper.FSDP1, Wrapper.FSDP2)


def _switch_to_full(save: Save) -> Fix | None:
    site = save.at.site
    if site is None:
        return None
    # The same script may also be launched without FSDP, and then has no plugin.
    switch = Insert(
        site, f"if {{0}}.is_fsdp_enabled:\n    {_SWITCH}", (Part(site, ("receiver", "name")),), True, save.at
    )
    message = "Switch to a full state dict first; it gathers the model on rank 0, and holds for later checkpoints too"
    return Fix(message, (switch,))
