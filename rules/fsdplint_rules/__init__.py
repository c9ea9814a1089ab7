"""The facts, the rules that read them, and the library models. Shared by the linter and the guard."""
