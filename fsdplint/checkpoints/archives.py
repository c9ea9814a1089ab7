"""Reads what `torch.save` writes: a zip archive, or the legacy run of pickles and storages."""

from __future__ import annotations

import errno
import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

from fsdplint.checkpoints import pickles
from fsdplint.checkpoints.contents import CUT, DAMAGED, MISSING, Place
from fsdplint.checkpoints.files import blocks, size_of, window
from fsdplint.checkpoints.floats import FINITE, Tally, tally
from fsdplint.checkpoints.limits import Limits, Refusal, past_limit
from fsdplint.checkpoints.tensors import Storage, storage

_ZIP = b"PK\x03\x04"
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_LEGACY_MARKS = (_LEGACY_MAGIC.to_bytes(10, "little"), str(_LEGACY_MAGIC).encode())
_NAME_OFFSET, _HEAD = 30, 400
_HEADER = struct.Struct("<26x2H")  # of a record: the lengths of the name and extra field that follow
_ENTRY = struct.Struct("<28x3H12x")  # of the index: the lengths of the name, extra field and comment that follow
_ZIP64_END = struct.Struct("<4sQ4x2I2Q16x4sIQI")  # with its locator
_END = struct.Struct("<4s4H10x")
_CLOSING_RECORDS = {"version", "byteorder", ".data/serialization_id"}  # written even when the save fails
# `zipfile` meets damage with all of these.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, OverflowError, RuntimeError, ValueError)


class NotAnArchive(Refusal):
    pass


@dataclass(frozen=True)
class Fault:
    name: str
    text: str
    storage: str | None = None


@dataclass
class Archive:
    stream: IO[bytes]
    legacy: bool = False
    pickle: pickles.Pickle | None = None
    faults: list[Fault] = field(default_factory=list)
    checksummed: bool = True
    zipped: zipfile.ZipFile | None = None
    records: dict[str, zipfile.ZipInfo] = field(default_factory=dict)
    storages: dict[str, Storage] = field(default_factory=dict)  # those that are sound
    starts: dict[str, int] = field(default_factory=dict)  # of the storages, in the legacy format
    tallies: dict[str, Tally] = field(default_factory=dict)  # of the storages that were read for their checksums
    _places: dict[str, range] = field(default_factory=dict)

    def place(self, name: str) -> range | None:
        """The bytes of the file that a sound record takes, unless it is compressed."""
        if (info := self.records.get(name)) is None or info.compress_type != zipfile.ZIP_STORED:
            return None
        if name not in self._places:
            self.stream.seek(info.header_offset)
            start = info.header_offset + _HEADER.size + sum(_HEADER.unpack(self.stream.read(_HEADER.size)))
            self._places[name] = range(start, start + info.file_size)
        return self._places[name]

    def places(self, origin: Place) -> dict[str, Place]:
        """Where each sound storage begins, if the archive begins at `origin`."""
        if self.zipped is None:
            return {key: origin.after(start) for key, start in self.starts.items()}
        found = {}
        for key in self.storages:
            if (place := self.place(f"data/{key}")) is not None:
                found[key] = origin.after(place.start)
            elif not origin.start:
                found[key] = Place(origin.file, 0, self.records[f"data/{key}"].filename)
        return found

    def open_storage(self, key: str) -> IO[bytes]:
        if self.zipped is None:
            return window(self.stream, self.starts[key], self.storages[key].bytes)
        if (place := self.place(f"data/{key}")) is not None:
            return window(self.stream, place.start, len(place))  # `zipfile` seeks by reading
        return self.zipped.open(self.records[f"data/{key}"])


def read_archive(stream: IO[bytes], limits: Limits, *, verify: bool = True) -> Archive:
    size = size_of(stream)
    head = stream.read(_HEAD)
    legacy = not head.startswith(_ZIP) and any(mark in head[:32] for mark in _LEGACY_MARKS)
    archive = Archive(stream, legacy, checksummed=not legacy)
    try:
        if legacy:
            _read_legacy(stream, size, limits, archive)
        else:
            _read_zip(stream, head, size, limits, archive, verify)
    except pickles.BrokenPickle as error:
        archive.faults.append(Fault(DAMAGED, str(error)))
    return archive


def _read_zip(stream: IO[bytes], head: bytes, size: int, limits: Limits, archive: Archive, verify: bool) -> None:
    try:
        zipped = zipfile.ZipFile(stream)
    except _ZIP_ERRORS as error:
        _raise_if_unreadable(error)
        if not _starts_like_torch(head):
            raise NotAnArchive("it was not written by torch.save") from None
        stream.seek(max(0, size - 22))
        ended = stream.read(4) == b"PK\x05\x06"
        text = "the archive's index is damaged" if ended else f"the archive ends after {size:,} bytes, before its index"
        archive.faults.append(Fault(DAMAGED if ended else CUT, text))
        return
    records = {info.filename.partition("/")[2]: info for info in zipped.infolist()}
    if "version" in records and records.keys() <= _CLOSING_RECORDS:
        archive.faults.append(Fault(MISSING, "the archive holds nothing: torch.save raised an error while it pickled"))
        return
    if "data.pkl" not in records and not _starts_like_torch(head):
        raise NotAnArchive("it is a zip archive that was not written by torch.save")
    if "constants.pkl" in records:
        raise NotAnArchive("it is a TorchScript program, which is for torch.jit.load")
    if fault := _check_index(zipped, records, size, limits):
        archive.faults.append(fault)
        return
    if not _index_adds_up(stream, zipped, size):
        archive.faults.append(Fault(DAMAGED, "the archive's index is damaged"))
    archive.checksummed = _drop_absent_checksums(zipped)
    archive.zipped, archive.records = zipped, records
    known = len(archive.faults)
    data = b"".join(_record_blocks(zipped, records["data.pkl"], archive))
    if len(archive.faults) == known:
        archive.pickle = pickles.load(io.BytesIO(data), limits.instructions)
    storages = _storages(archive.pickle) if archive.pickle else {}
    if verify:
        _check_data(zipped, storages, archive)
    else:
        archive.storages = {key: stored for key, stored in storages.items() if f"data/{key}" in records}


def _check_data(zipped: zipfile.ZipFile, storages: dict[str, Storage], archive: Archive) -> None:
    """Reads each record once, for its checksum and for values that are not finite."""
    owners = {archive.records.get(f"data/{key}"): stored for key, stored in storages.items()}
    for info in zipped.infolist():
        if info is not archive.records["data.pkl"]:
            stored = owners.get(info)
            counts = (tally(block, stored.dtype if stored else None) for block in _record_blocks(zipped, info, archive))
            found = sum(counts, FINITE)
            if stored:
                archive.tallies[stored.key] = found
            if stored and not archive.faults:
                archive.place(f"data/{stored.key}")  # at a URL, coming back for each header would take a request
    for key, stored in storages.items():
        if (record := archive.records.get(f"data/{key}")) is None:
            archive.faults.append(Fault(MISSING, "the archive has no record of its data", key))
        elif record.file_size != stored.bytes:
            text = f"its data has {record.file_size:,} bytes, not {stored.bytes:,}"
            archive.faults.append(Fault(CUT if record.file_size < stored.bytes else DAMAGED, text, key))
    spoilt = {fault.storage for fault in archive.faults}
    archive.storages = {key: stored for key, stored in storages.items() if key not in spoilt}


def _starts_like_torch(head: bytes) -> bool:
    """Whether the first record is `data.pkl`, or the file ends before it says."""
    name_end = _NAME_OFFSET + int.from_bytes(head[26:28], "little")
    return head.startswith(_ZIP) and (head[:name_end].endswith(b"/data.pkl") or len(head) < min(name_end, _HEAD))


def _check_index(
    zipped: zipfile.ZipFile, records: dict[str, zipfile.ZipInfo], size: int, limits: Limits
) -> Fault | None:
    infos = zipped.infolist()
    if "data.pkl" not in records or not records.keys() & {"version", ".data/version"}:
        return Fault(MISSING, "the archive lacks its data.pkl or its version record")
    if any(info.compress_type == zipfile.ZIP_STORED and info.file_size > size for info in infos):
        return Fault(DAMAGED, "the archive's index lists more data than the file holds")
    if records["data.pkl"].file_size > limits.pickle_bytes:
        raise past_limit("its pickle", limits.pickle_bytes, "bytes")
    if sum(info.file_size for info in infos) - size > limits.inflated_bytes:
        if any(info.compress_type != zipfile.ZIP_STORED for info in infos):
            raise past_limit("what decompression adds", limits.inflated_bytes, "bytes")
        return Fault(DAMAGED, "the archive's index lists more data than the file holds")
    if sum(info.compress_size for info in infos) > size:
        return Fault(DAMAGED, "the archive's index lists more data than the file holds")
    if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in infos):
        return Fault(DAMAGED, "the archive uses a compression that torch cannot read")
    if min(info.header_offset for info in infos) != 0:
        return Fault(DAMAGED, "the archive does not begin where its index says")
    return None


def _index_adds_up(stream: IO[bytes], zipped: zipfile.ZipFile, size: int) -> bool:
    """The fields that no checksum covers and `zipfile` ignores, but for which torch rejects an archive."""
    infos, position = zipped.infolist(), zipped.start_dir
    for info in infos:
        if info.volume or (info.compress_type == zipfile.ZIP_STORED and info.compress_size != info.file_size):
            return False
        stream.seek(position)
        position += _ENTRY.size + sum(_ENTRY.unpack(stream.read(_ENTRY.size)))
    stream.seek(min(position, size))
    tail, count = stream.read(_ZIP64_END.size).ljust(_ZIP64_END.size), len(infos)
    if _END.unpack_from(tail) == (b"PK\x05\x06", 0, 0, count, count):
        return True
    return _ZIP64_END.unpack(tail) == (b"PK\x06\x06", 44, 0, 0, count, count, b"PK\x06\x07", 0, position, 1)


def _drop_absent_checksums(zipped: zipfile.ZipFile) -> bool:
    """Whether there are checksums. With `set_crc32_options(False)`, torch writes 0 for each."""
    if any(info.CRC for info in zipped.infolist()):
        return True
    for info in zipped.infolist():
        del info.CRC  # which makes `zipfile` skip the comparison
    return False


def _record_blocks(zipped: zipfile.ZipFile, info: zipfile.ZipInfo, archive: Archive) -> Iterator[bytes]:
    """Ends early, with a fault in `archive`, if the record is damaged."""
    name = info.filename.partition("/")[2]
    try:
        with zipped.open(info) as record:
            yield from blocks(record)
    except _ZIP_ERRORS as error:
        _raise_if_unreadable(error)
        what = "does not match its checksum" if "CRC" in str(error) else "cannot be read"
        key = name.removeprefix("data/") if name.startswith("data/") else None
        archive.faults.append(Fault(DAMAGED, f"the record {name} {what}", key))


def _raise_if_unreadable(error: Exception) -> None:
    """A failing disk says nothing about the checkpoint; a seek to a damaged offset does."""
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
        raise error


def _storages(pickle: pickles.Pickle) -> dict[str, Storage]:
    found: dict[str, Storage] = {}
    for reference in pickle.persistent:
        if (stored := storage(reference)) is not None:
            found.setdefault(stored.key, stored)
        elif not (isinstance(reference.id, tuple) and reference.id[:1] == ("module",)):  # legacy: a class's source
            raise pickles.BrokenPickle("its pickle refers to something that is not a storage")
    return found


def _read_legacy(stream: IO[bytes], size: int, limits: Limits, archive: Archive) -> None:
    stream.seek(0)
    # Nothing says where the pickles end, so take more until they fit.
    wanted, data = min(2**20, limits.pickle_bytes), b""
    while True:
        data += stream.read(wanted - len(data))
        head = io.BytesIO(data)
        try:
            *_, archive.pickle, keys = (pickles.load(head, limits.instructions) for _ in range(5))
            break
        except pickles.BrokenPickle:
            if head.tell() < len(data):
                raise
        if len(data) >= size or len(data) < wanted:
            archive.faults.append(Fault(CUT, f"the file ends after {size:,} bytes, inside its pickle"))
            return
        if wanted >= limits.pickle_bytes:
            raise past_limit("its pickle", limits.pickle_bytes, "bytes")
        wanted = min(wanted * 8, limits.pickle_bytes)
    if fault := _check_legacy_storages(archive, head.tell(), size, _storages(archive.pickle), keys.value):
        archive.faults.append(fault)


def _check_legacy_storages(
    archive: Archive, position: int, size: int, storages: dict[str, Storage], keys: object
) -> Fault | None:
    if not isinstance(keys, list) or not all(isinstance(key, str) and key in storages for key in keys):
        return Fault(DAMAGED, "its list of storages does not match its pickle")
    for key in keys:
        archive.stream.seek(position)
        position += 8 + storages[key].bytes
        if position > size:
            return Fault(CUT, f"the file ends after {size:,} bytes, inside its data", key)
        if int.from_bytes(archive.stream.read(8), "little") != storages[key].count:
            return Fault(DAMAGED, "its data has the wrong length", key)
        archive.storages[key], archive.starts[key] = storages[key], position - storages[key].bytes
    if absent := storages.keys() - set(keys):
        return Fault(MISSING, "the file has no record of its data", min(absent))
    return None
