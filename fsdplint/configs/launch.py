"""How a script is started, as far as files outside it say."""

from __future__ import annotations

from dataclasses import dataclass

from fsdplint_rules.facts import Layout, Option, Wrapper
from fsdplint_rules.places import Site


@dataclass(frozen=True)
class Launch:
    """The settings in effect, with the reader's defaults filled in. `None` is unknown."""

    wrapper: Wrapper | None = None  # what Accelerate, a Trainer, a Fabric or DeepSpeed will apply
    site: Site | None = None  # the line that says so
    assumption: str | None = None  # set when the script is not tied to this config, and others disagree
    distributed: bool = False  # it runs on several ranks
    world_size: int | None = None
    layout: Layout | None = None  # the state dict type
    layout_site: Site | None = None
    use_orig_params: bool | None = None
    use_orig_params_site: Site | None = None
    policy: str | None = None  # "none", "size", "classes" or "custom"
    policy_site: Site | None = None
    min_num_params: int | None = None
    layer_classes: tuple[str, ...] = ()  # without their modules
    ram_efficient: bool | None = None
    ram_efficient_site: Site | None = None
    gathers_on_save: bool | None = None  # ZeRO-3's `stage3_gather_16bit_weights_on_model_save`
    options: tuple[Option, ...] = ()  # the launcher's settings as written, for `Configured.launcher`
    arguments: tuple[Option, ...] = ()  # the script's own flags on the launch line, such as `--fsdp`
    trainer: Option | None = None  # a LightningCLI or Hydra node that builds a Trainer or a Fabric; see hydra.py
    model: Option | None = None  # the node of the same config that builds its LightningModule
    # Whom `wrapper` is for. "accelerate": an Accelerator or Transformers' Trainer; "lightning": a Trainer or a Fabric
    # whose strategy is not in the code; "setting": any of them; "code": the call that was asked about;
    # "command": nobody, since the command only starts the ranks.
    via: str = "command"
