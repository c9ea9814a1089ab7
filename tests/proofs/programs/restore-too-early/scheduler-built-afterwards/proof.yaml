why: The scheduler's constructor scales the rate that was just restored.
fails: the rate differs
fix: safe
ranks: 1
