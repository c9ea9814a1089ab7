"""From a rule's intent to text edits (`build`), and from edits to changed files (`apply`, `changes`)."""
