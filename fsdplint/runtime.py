"""The runtime guard: `from fsdplint.runtime import save, load`. Importing it imports neither torch nor LibCST."""

from typing import TYPE_CHECKING

import fsdplint_runtime

if TYPE_CHECKING:
    from fsdplint_runtime import *  # noqa: F403
    from fsdplint_runtime import GuardCallback as GuardCallback
else:
    __all__ = fsdplint_runtime.__all__
    __dir__ = fsdplint_runtime.__dir__

    def __getattr__(name):
        if name not in __dir__():
            raise AttributeError(f"fsdplint.runtime has no attribute {name!r}")
        return getattr(fsdplint_runtime, name)


if __name__ == "__main__":
    from fsdplint_runtime.__main__ import main

    main()
