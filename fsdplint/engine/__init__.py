"""Runs a check: reads the project, has it analysed, and reuses whatever has not changed."""

from fsdplint.engine.checker import Checker
from fsdplint.engine.results import Report, Sighted

__all__ = ["Checker", "Report", "Sighted"]
