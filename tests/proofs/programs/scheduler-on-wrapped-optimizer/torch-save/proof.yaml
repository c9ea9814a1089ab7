why: The scheduler holds Fabric's optimizer wrapper, whose class pickle cannot find.
fails: Can't pickle .*FabricAdamW
fix: safe
family: lightning
ranks: 1
