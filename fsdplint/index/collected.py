"""What pytest or unittest would collect."""

from __future__ import annotations

import os

from fsdplint.syntax import ir


def holds_tests(file: str, outline: ir.Outline) -> bool:
    """Then its other functions are the tests' fixtures and helpers."""
    name = os.path.basename(file)
    if name == "conftest.py":
        return True
    by_pytest = name.startswith("test_") or name.endswith("_test.py")
    cases = {cls.name for cls in outline.classes if any(base.endswith("TestCase") for base in cls.bases)}
    tests = [each for each in outline.definitions if each.name.startswith("test")]
    inherits = by_pytest and any(cls.bases and "Test" in cls.name for cls in outline.classes)
    # A class of tests that the test files inherit from may lie in a file of any name.
    mixins = any(each.owner and each.name.startswith("test_") for each in tests)
    return (
        bool(by_pytest and tests)
        or inherits
        or (mixins and "pytest" in outline.words)
        or any(each.owner in cases for each in tests)
    )
