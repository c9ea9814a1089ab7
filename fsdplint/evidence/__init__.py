"""What files other than Python say about a job: configs, launch scripts and versions."""

from fsdplint.evidence.evidence import Evidence
from fsdplint.evidence.launch import Launch

__all__ = ["Evidence", "Launch"]
