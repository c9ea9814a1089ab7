"""NumPy arrays: tensors where torch has the type, else lists."""

from __future__ import annotations

from typing import Any

import torch

from fsdplint_runtime.private import is_a
from fsdplint_runtime.serialization.atoms import numpy
from fsdplint_runtime.serialization.notes import Note, NotPlain


def is_array(value: object) -> bool:
    return is_a(value, "numpy:ndarray") and not is_a(value, "numpy.ma:MaskedArray")


def flatten(array: Any) -> tuple[torch.Tensor | list[Any], Note]:
    """The list is flat, and its members may need converting in turn."""
    note = {"kind": "array", "dtype": array.dtype.str, "shape": tuple(array.shape)}
    if array.dtype.kind in "USO":
        return array.ravel().tolist(), note
    try:
        native = numpy().array(array, dtype=array.dtype.newbyteorder("="), order="C")
        return torch.from_numpy(native), note
    except TypeError:
        raise NotPlain(array) from None


def revive(plain: torch.Tensor | list[Any], note: Note) -> Any:
    array = numpy().empty(note["shape"], dtype=note["dtype"])
    if isinstance(plain, torch.Tensor):
        array[...] = plain.numpy()
    else:
        cells = array.reshape(-1)
        for index, member in enumerate(plain):  # one by one, so that a member that is a list stays one cell
            cells[index] = member
    return array
