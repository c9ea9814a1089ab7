why: Every saved key starts with `module.`, and the lenient load matches none.
fails: nothing was loaded
fix: unsafe
