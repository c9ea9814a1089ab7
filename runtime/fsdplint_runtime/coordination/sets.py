"""Sets of ranks as short text. Every waiting rank reads which ranks are missing, so a list would not scale."""

from __future__ import annotations

import zlib
from collections.abc import Collection


def pack(ranks: Collection[int]) -> str:
    bits = sum(1 << rank for rank in set(ranks))
    return zlib.compress(bits.to_bytes((bits.bit_length() + 7) // 8, "big")).hex()


def unpack(text: str) -> list[int]:
    bits = int.from_bytes(zlib.decompress(bytes.fromhex(text)), "big")
    return [rank for rank, bit in enumerate(reversed(f"{bits:b}")) if bit == "1"]
