"""Zip archives in memory, for tests that change or forge a .pt2, .pt or .npz file."""

import io
import struct
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path


def entries_of(path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(entries: Mapping[str, bytes | str], compression: int = zipfile.ZIP_STORED) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return stream.getvalue()


def inflating(sizes: Mapping[str, int], stored: Mapping[str, bytes] | None = None) -> bytes:
    """Entries that inflate to so many zeros, in multiples of 16 MB. Their checksums are wrong."""
    block = 2**24
    packer = zlib.compressobj(wbits=-15)
    zeros = packer.compress(bytes(block)) + packer.flush(zlib.Z_FULL_FLUSH)
    end = packer.flush()
    streams = {name: zeros * (size // block) + end for name, size in sizes.items()}
    archive = bytearray(zipped({**streams, **(stored or {})}))
    for name, size in sizes.items():
        # The name ends the local header, and then the directory's.
        for method in (archive.index(name.encode()) - 22, archive.rindex(name.encode()) - 36):
            struct.pack_into("<H", archive, method, zipfile.ZIP_DEFLATED)
            struct.pack_into("<I", archive, method + 14, size)
    return bytes(archive)
