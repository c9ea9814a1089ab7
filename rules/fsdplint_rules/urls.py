"""Checkpoints at fsspec URLs, for the guard and `inspect`: how a URL is opened, and how secrets stay out of text."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import cast

_URL = re.compile(r"[A-Za-z][\w+.-]+:/")
_SQUEEZED = re.compile(r"^([\w+.-]+):/(?!/)")  # `Path` turns "s3://b" into "s3:/b"
# A password may hold a slash, and a port is none. A query is where a signed URL has its token.
_IN_A_URL = (
    re.compile(r"(://)[^/@:\s]*:(?!\d+/)\S*(?=@)"),
    re.compile(r"\b((?:s3a?|gc?s|https?)://)[^/@\s]+(?=@)"),  # elsewhere this is a user's or a container's name
    re.compile(r"(://[^?\s]*\?)[^\s\"']+"),
)
_SECRET_VARIABLE = re.compile(r"SECRET|TOKEN$|PASSWORD|_KEY(_ID)?$|CONNECTION_STRING", re.IGNORECASE)
_SHORTEST_SECRET = 8


class UnusableUrl(ValueError):
    """Its message holds no secret."""


def is_url(text: str) -> bool:
    return "://" in text or bool(_URL.match(text))


def as_path(text: str) -> Path:
    """A local path, or an object with the methods of one for a URL, which also has fsspec's `fs` and `path`.

    Its `exists`, `is_file` and `is_dir` may say no when a request fails.
    """
    if not is_url(text):
        return Path(text)
    text = _SQUEEZED.sub(r"\1:///" if text.startswith("file:") else r"\1://", text)
    if any(pattern.search(text) for pattern in _IN_A_URL):
        raise UnusableUrl(
            f"{masked(text)} holds credentials or a query, which would end up in logs. "
            "Give them in the environment or in fsspec's configuration."
        )
    text = re.sub(r"(?<![:/])/{2,}", "/", text)  # as on a disk; a store would keep an empty name, and drivers lose it
    from fsspec.implementations.local import LocalFileSystem  # type: ignore[import-untyped]
    from upath import UPath

    try:
        path = UPath(text, use_listings_cache=False)  # other ranks and jobs write there too
        return Path(path.path) if isinstance(path.fs, LocalFileSystem) else cast(Path, path)
    except (ImportError, ValueError) as error:
        raise UnusableUrl(masked(f"there is no driver for {text}: {error}")) from None


def masked(text: str) -> str:
    """Without the credentials of any URL, and the values of variables that hold secrets: a driver may quote either."""
    for pattern in _IN_A_URL:
        text = pattern.sub(r"\1***", text)
    secrets = [value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***") if len(secret) >= _SHORTEST_SECRET else text
    return text
