"""Lightning's saved hyperparameters, made plain in a way that `load_from_checkpoint` cannot mistake for the real ones.

That function fills a missing argument with its default, and passes a plain value as it is, so it would build another
model without a word. No callback runs there. But it refuses a checkpoint that names an instantiator it does not know,
and quotes the name, so the name is the message.
"""

from __future__ import annotations

import inspect
from typing import Any

from fsdplint_runtime import private
from fsdplint_runtime.serialization.scrubbing import Scrubber


def scrub(checkpoint: dict[str, Any], owner: Any, scrubber: Scrubber) -> None:
    """`owner` is the LightningModule or the data module."""
    key = owner.CHECKPOINT_HYPER_PARAMS_KEY
    if key not in checkpoint:
        return
    arguments = inspect.signature(type(owner).__init__).parameters
    given = checkpoint[key]
    # With OmegaConf, Lightning stores the class to rebuild them with. That would not load.
    was_typed = checkpoint.pop(owner.CHECKPOINT_HYPER_PARAMS_TYPE, None) is not None
    plain = checkpoint[key] = scrubber.scrub(given, (key,))
    changed: list[Any] = list(dict.fromkeys(keys[1] for keys in scrubber.changed if keys[0] == key and keys[1:]))
    if (whole := checkpoint.get(owner.CHECKPOINT_HYPER_PARAMS_NAME)) in arguments:
        needed = [whole] if changed or was_typed else []
        if needed:  # otherwise the message would go into that one argument too
            del checkpoint[owner.CHECKPOINT_HYPER_PARAMS_NAME]
    else:
        for name in changed:
            if name in arguments and given[name] is arguments[name].default:
                plain.pop(name, None)
        needed = [name for name in changed if _goes_unnoticed(name, given[name], name in plain, arguments)]
    if needed:
        plain[private.frameworks.INSTANTIATOR] = (
            f"fsdplint could not save these arguments as they were: {', '.join(map(str, needed))}; "
            f"pass them to load_from_checkpoint, with {private.frameworks.INSTANTIATOR}=None."
        )


def _goes_unnoticed(name: Any, value: Any, is_saved: bool, arguments: Any) -> bool:
    """Whether the constructor would run with something else for this argument. A missing required one raises."""
    if name not in arguments:
        return any(each.kind is each.VAR_KEYWORD for each in arguments.values())
    default = arguments[name].default
    return is_saved or not (default is inspect.Parameter.empty or default is value)
