"""What files other than Python say about a job: configs, launch scripts and versions."""

from fsdplint.configs.evidence import Evidence
from fsdplint.configs.launch import Launch

__all__ = ["Evidence", "Launch"]
