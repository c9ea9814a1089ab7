code: FSDP001
name: unchecked-file
summary: A file could not be read, parsed or analysed.
runs: [static]
messages:
  unchecked: "This file was not checked: {reason}"
what: |
  A file that the linter had to skip: one with a syntax error, binary content, an unknown encoding, or a size or depth of
  nesting past the limits. The message gives the reason. All other files are still checked.

  A file that is not valid Python is an error only if it may bear on training: you named it on the command line or have
  it open in the editor, another file imports it, or its text names a library that fsdplint models. Any other, such as
  a parser's test data, is counted in the closing line, and `fsdplint sites` names it.
why: |
  A clean report would otherwise hide that part of the program was never looked at. Calls into the skipped file are
  unknown to the analysis, so faults in the files that import it can be missed too.
bad: |
  def save(model, path:
      torch.save(model.state_dict(), path)
good: |
  def save(model, path):
      torch.save(model.state_dict(), path)
fix: none
fix_safety: There is no automatic fix.
when_to_ignore: |
  For templates, generated files and test data that are not meant to be valid. List them under `exclude`.
versions: Independent of library versions.
