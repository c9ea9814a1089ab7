code: FSDP003
name: analysis-incomplete
summary: A bound of the analysis left out code that can wrap, save, load or communicate.
runs: [static]
messages:
  left-out: "This was not checked in full: {reason}."
what: |
  A call or a function that the analysis gave up on, although it can reach a wrap, a save, a load or a collective. It is
  always a warning. Where a bound keeps a function from being walked, its summary stands in, and nothing is reported. This
  rule is for what a summary cannot carry, such as a sharded model that only some ranks hand to the function.
why: |
  A clean report would otherwise hide that part of the program was not looked at, and a hang there would pass.
bad: |
  if dist.get_rank() == 0:
      first_of_seventy_nested_calls(model)
good: |
  if dist.get_rank() == 0:
      write_report(metrics)
fix: none
fix_safety: There is no automatic fix.
when_to_ignore: |
  When you have read the call, or run it under `watch()`. Moving the checkpoint code into a function with fewer branches
  around it also helps.
versions: Independent of library versions.
