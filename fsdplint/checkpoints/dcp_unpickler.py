"""A program that turns DCP's pickled indexes into plain tables: paths or bytes on stdin, the tables on stdout.

An index describes every chunk of every rank, which is millions of objects, and only the C unpickler reads that many in
seconds. It gets inert stand-ins for all classes. A few bytes can still make it allocate gigabytes, or hash a nested
tuple until its stack ends, so it has a process of its own, with limits. It imports only the standard library.
"""

from __future__ import annotations

import contextlib
import gc
import io
import marshal
import math
import os
import pickle
import sys
from array import array
from collections import defaultdict
from typing import Any

Shape = tuple[int, ...]
_MAX_DIMENSIONS = 64
_SMALL_INDEX = 2**22  # bytes; no machine lacks the memory for one of these


class _Wrong(Exception):
    pass


class _StandIn:
    """Takes the place of any object, and keeps only its state."""

    __slots__ = ("state",)
    qualified = ""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        pass

    def __call__(self, *arguments: object) -> _StandIn:
        return _StandIn()  # it stands for a method that makes an object

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: object, value: object) -> None:
        pass

    def extend(self, items: object) -> None:
        pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        qualified = f"{module}.{name}"
        known: dict[str, type] = {"torch.Size": tuple, "collections.OrderedDict": dict}
        return known.get(qualified) or type("StandIn", (_StandIn,), {"__slots__": (), "qualified": qualified})


class _Item:
    def __init__(self, number: int, path: tuple[str | int, ...]) -> None:
        self.number, self.path = number, path
        self.shape: Shape | None = None
        self.dtype: str | None = None
        self.sizes: dict[Shape, Shape] = {}  # of its chunks, by their offsets
        self.placed: set[Shape] = set()
        self.forms: dict[Shape | None, int] = {}

    def row(self) -> tuple[object, ...]:
        if self.shape is None:
            return self.path, None, None, 0, len(self.placed), False
        filled = {offsets: sizes for offsets, sizes in self.sizes.items() if offsets in self.placed and all(sizes)}
        outside = any(
            offsets[axis] + sizes[axis] > length
            for axis, length in enumerate(self.shape)
            for offsets, sizes in filled.items()
        )
        return self.path, self.shape, self.dtype, len(self.sizes), sum(map(math.prod, filled.values())), outside


class _Tables:
    """Sums up several indexes, because ranks that save without collectives write one each."""

    def __init__(self) -> None:
        self.items: dict[str, _Item] = {}
        self.forms: list[tuple[int, Shape | None]] = []  # an item's number, and the sizes of some of its chunks
        self.files: dict[str, array[int]] = defaultdict(lambda: array("q"))  # start, length, form, corner; ...
        self.corners: dict[Shape, int] = {}  # a number for each chunk's offsets, which many tensors share
        self.encoded: set[str] = set()

    def add(self, index: Any) -> None:
        known = getattr(index, "state", None)
        if not isinstance(known, dict) or not {"state_dict_metadata", "storage_data"} <= known.keys():
            raise _Wrong("it is not the index of a DCP checkpoint")
        paths = known.get("planner_data")
        for name, description in known["state_dict_metadata"].items():
            if not isinstance(name, str):
                raise _Wrong("it has a key that is not a string")
            if name not in self.items:
                self.items[name] = _Item(len(self.items), _path(name, paths))
            if not description.qualified.endswith(".BytesStorageMetadata"):
                _describe(self.items[name], description.state)
        for place, info in known["storage_data"].items():
            self._place(place.state, info.state)

    def _place(self, place: dict[str, Any], info: dict[str, Any]) -> None:
        if (item := self.items.get(place["fqn"])) is None:
            raise _Wrong("it places data that belongs to no key")
        offsets = place.get("offset") or ()
        if offsets in item.placed:
            return
        item.placed.add(offsets)
        sizes = item.sizes.get(offsets)
        if (form := item.forms.get(sizes)) is None:
            form = item.forms[sizes] = len(self.forms)
            self.forms.append((item.number, sizes))
        file, start, length = info["relative_path"], info["offset"], info["length"]
        if not isinstance(file, str) or start < 0 or length < 0:
            raise _Wrong("it places data wrongly")
        if (corner := self.corners.get(offsets)) is None:
            corner = self.corners.setdefault(_counts(offsets), len(self.corners))
        self.files[file].extend((start, length, form, corner))
        if info.get("transform_descriptors"):
            self.encoded.add(file)

    def plain(self) -> tuple[object, ...]:
        rows = {name: item.row() for name, item in self.items.items()}
        files = {file: numbers.tobytes() for file, numbers in self.files.items()}
        return rows, self.forms, list(self.corners), files, self.encoded


def _path(name: str, paths: object) -> tuple[str | int, ...]:
    # The planner flattens nested containers into dotted names, and records where each name came from.
    path = paths.get(name) if isinstance(paths, dict) else None
    return path if isinstance(path, tuple) and path and all(isinstance(key, (str, int)) for key in path) else (name,)


def _describe(item: _Item, known: dict[str, Any]) -> None:
    shape, properties = _counts(known["size"]), known["properties"].state
    if item.shape not in (None, shape):
        raise _Wrong("it gives a tensor another shape than the other ranks' indexes do")
    dtype = properties[0] if isinstance(properties, tuple) else properties["dtype"]
    item.shape, item.dtype = shape, dtype.qualified.removeprefix("torch.")
    for chunk in known["chunks"]:
        offsets, sizes = _counts(chunk.state["offsets"]), _counts(chunk.state["sizes"])
        if not len(offsets) == len(sizes) == len(shape):
            raise _Wrong("it describes a chunk wrongly")
        item.sizes[offsets] = sizes


def _counts(value: Any) -> Shape:
    if len(value) > _MAX_DIMENSIONS:
        raise _Wrong("it describes a tensor wrongly")
    array("Q", value)  # raises unless all are natural numbers
    return tuple(value)


def _confine(size: int) -> None:
    """Allows several times what a real index of this size needs."""
    if sys.platform != "win32":
        import resource

        limits = {
            resource.RLIMIT_AS: 2**30 + 40 * size,
            resource.RLIMIT_CPU: 10 + size // 2**20,
            resource.RLIMIT_CORE: 0,
        }
        for kind, most in limits.items():
            with contextlib.suppress(ValueError, OSError):  # a lower limit is in force
                resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


def _answer(message: tuple[Any, ...]) -> None:
    sys.stdout.buffer.write(marshal.dumps(message))
    sys.stdout.buffer.flush()
    os._exit(0)  # freeing millions of objects would take seconds


def main() -> None:
    sources: list[tuple[str, str | list[bytes]]] = marshal.load(sys.stdin.buffer)
    size = sum(os.path.getsize(each) if isinstance(each, str) else sum(map(len, each)) for _, each in sources)
    _confine(size)
    gc.disable()
    tables = _Tables()
    for name, source in sources:
        with open(source, "rb") if isinstance(source, str) else io.BytesIO(b"".join(source)) as stream:
            unpickler = _Unpickler(stream)
            try:
                tables.add(unpickler.load())
            except _Wrong as error:
                _answer(("damaged", name, str(error)))
            except Exception as error:  # the unpickler meets damage with errors of any class
                if isinstance(error, OSError) or (isinstance(error, MemoryError) and size > _SMALL_INDEX):
                    raise
                _answer(("damaged", name, "its pickle cannot be read as an index"))
    _answer(("read", *tables.plain()))


if __name__ == "__main__":
    main()
