why: Before Lightning 2.1, `fabric.save` pickles a scheduler, and with it the optimizer wrapper.
fails: Can't pickle .*FabricSGD
fix: safe
family: lightning
ranks: 1
pinned: torch-2.0
