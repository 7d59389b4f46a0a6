"""The container: a zip of ``.npy`` arrays, one of which holds a JSON header.

``np.load`` allocates whatever shape an array declares. Here a shape must match bytes that exist.
"""

import json
import math
import os
import secrets
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from gmrf._memory import require_memory

_HEADER = "header"
_MOST_HEADER = 2**24
# The most by which each method of compression can shrink data.
_SHRINKAGE = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
# An array is held as read, as checked, and in the object made of it.
_COPIES = 3
_NPY_HEADERS = {(1, 0): npy.read_array_header_1_0, (2, 0): npy.read_array_header_2_0}
# What zipfile and NumPy's reader raise on bytes that make no sense.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError),
    *(ValueError, TypeError, SyntaxError, tokenize.TokenError),
)


def write_archive(path: str, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Write beside the target and then rename, so that the old file stays whole until the end."""
    text = np.frombuffer(json.dumps(header, allow_nan=False).encode(), np.uint8)
    if len(text) > _MOST_HEADER:
        raise ValueError(f"The names and settings take {len(text):,} bytes, too many to save.")
    target = Path(os.path.realpath(path))  # a link goes on pointing at the file
    if target.exists() and not target.is_file():
        raise ValueError(f"Cannot save to {path!r}, which exists and is not a regular file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path!r}: its folder does not exist.")
    draft = target.with_name(f".gmrf-{secrets.token_hex(8)}.tmp")
    members: dict[str, Any] = {_HEADER: text, **arrays}
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # there is no old file, or its file system has no modes
                shutil.copymode(target, draft)
            np.savez(file, **members)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def open_archive(path: str) -> Iterator["Archive"]:
    with open(path, "rb") as file:
        if (start := file.read(4)) != b"PK\x03\x04":
            raise ValueError("it is not an .npz file." if start else "it is empty.")
        with _reported_as("it is truncated, or its index is damaged"):
            members = zipfile.ZipFile(file)
        with members:
            yield Archive(members, os.fstat(file.fileno()).st_size)


class Archive:
    """The arrays of an open file, whose sizes are known to be possible."""

    def __init__(self, members: zipfile.ZipFile, size: int) -> None:
        self._members, self._unread = members, {m.filename: m for m in members.infolist()}
        if f"{_HEADER}.npy" not in self._unread:
            raise ValueError("it was not written by gmrf: it has no header.")
        for member in members.infolist():
            if member.compress_type not in _SHRINKAGE:
                raise ValueError(f"{member.filename!r} is compressed in a way that .npz never is.")
            size -= member.compress_size
            most = _SHRINKAGE[member.compress_type] * member.compress_size
            if size < 0 or member.file_size > most:
                raise ValueError(
                    f"{member.filename!r} declares {member.file_size:,} bytes, "
                    "more than the file holds."
                )
        require_memory(_COPIES * sum(m.file_size for m in members.infolist()), "Loading this file")

    def header(self) -> dict[str, Any]:
        if self._unread[f"{_HEADER}.npy"].file_size <= 2 * _MOST_HEADER:
            text = self.take(_HEADER).tobytes()
            with suppress(ValueError, RecursionError):
                if isinstance(header := json.loads(text.decode()), dict):
                    return header
        raise ValueError("it was not written by gmrf: its header is not a small JSON object.")

    def take(self, name: str) -> np.ndarray:
        """An array of plain numbers. Each is read once, so a small file cannot fill memory."""
        member = self._unread.pop(f"{name}.npy", None)
        if member is None:
            raise ValueError(f"the array {name!r} is missing, or is used twice.")
        with _reported_as(f"the array {name!r} is damaged"), self._members.open(member) as stream:
            if (version := npy.read_magic(stream)) not in _NPY_HEADERS:
                raise ValueError(f"it has .npy version {version}")
            shape, by_column, dtype = _NPY_HEADERS[version](stream)
            if dtype.kind not in "iuf":
                raise ValueError(f"it holds {dtype.name} values, and only plain numbers are read")
            present = member.file_size - stream.tell()
            if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != present:
                raise ValueError(f"it declares the shape {shape} but holds {present:,} bytes")
            array = np.frombuffer(stream.read(present), dtype)  # zipfile checks the CRC at the end
            array = array.reshape(shape, order="F" if by_column else "C")
        return np.array(array, array.dtype.newbyteorder("="), order="C")


@contextmanager
def _reported_as(cause: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"{cause} ({str(error) or type(error).__name__}).") from error
