why: Entering `summon_full_params` is a gather.
hangs: summon_full_params
fix: safe
