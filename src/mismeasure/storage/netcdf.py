"""Results in NetCDF files: written atomically, checked when read, and holding nothing that runs.

A file is classic NetCDF with 64-bit offsets. The character variable "content" holds JSON, which refers by name to the
numeric variables (see `encoding`). The global attributes say what the file is: `kind` names the sort of result, and
`format_version` that kind's layout. `software` and `software_version` name the writer, and `sha256` is the digest of
each variable's name and big-endian bytes, in the order of the names.

In the JSON an object has one key, which names a type: {"dict": [[key, value], ...]}, {"tuple": [...]},
{"instance": [class, fields]}, or {"array": [variable, dtype, shape]} for a numeric variable. Integers that need 64 bits
gain a last axis, of their low and high halves. `encoding` has the other types.
"""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import netcdf_file

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, MismeasureError
from mismeasure.storage.atomic import PathLike, replacing
from mismeasure.storage.encoding import Decoder, Encoder

SIGNATURE = b"CDF\x02"
SOFTWARE = "mismeasure"


def write(path: PathLike, kind: str, version: int, content: Mapping[str, Any]) -> None:
    """`content` may nest numbers, text, dates, lists, tuples, dicts, arrays, pandas tables and dataclasses."""
    encoder = Encoder()
    text = json.dumps(encoder(content), allow_nan=False, separators=(",", ":"))
    arrays = {"content": np.frombuffer(text.encode(), "S1"), **encoder.arrays}
    with replacing(path) as draft, netcdf_file(draft, "w", version=2) as file:
        file.software, file.software_version = SOFTWARE, installed_version(SOFTWARE)
        file.kind, file.format_version, file.sha256 = kind, np.int32(version), _digest(arrays)
        for name, array in arrays.items():
            axes = [f"{name}_axis{axis}" for axis in range(array.ndim)]
            for axis, size in zip(axes, array.shape):
                file.createDimension(axis, size)
            file.createVariable(name, array.dtype, axes)[:] = array


@dataclass(frozen=True, eq=False)
class Stored:
    """A file that is whole, and whose kind and version this release can read."""

    path: PathLike
    kind: str
    version: int
    software_version: str
    arrays: Mapping[str, Array]

    def content(self, classes: Iterable[type] = ()) -> dict[str, Any]:
        """What was written. `classes` are the dataclasses that it may hold."""
        with as_damage(self.path):
            return Decoder(self.arrays, classes)(json.loads(self.arrays["content"].tobytes()))


def read(path: PathLike, versions: Mapping[str, int]) -> Stored:
    """`versions` gives the newest format version of each kind that the caller can use."""
    with as_damage(path), netcdf_file(io.BytesIO(_contents(path)), mmap=False) as file:
        if getattr(file, "software", None) != SOFTWARE.encode():
            raise DataError(f"{path} is a NetCDF file, but mismeasure did not write it.")
        arrays = {name: variable.data for name, variable in file.variables.items()}
        stored = Stored(path, file.kind.decode(), int(file.format_version), file.software_version.decode(), arrays)
        if not 1 <= stored.version <= versions.get(stored.kind, 0):
            raise DataError(
                f"{path} holds a {stored.kind!r} in format version {stored.version}, written by mismeasure "
                f"{stored.software_version}. This release cannot read that: upgrade mismeasure."
            )
        if file.sha256.decode() != _digest(arrays):
            raise ValueError("its checksum does not match")
    return stored


def _contents(path: PathLike) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            start = file.read(len(SIGNATURE))
            if not SIGNATURE.startswith(start):
                raise DataError(f"{path} is not a file that mismeasure saved.")
            return start + file.read()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None


@contextmanager
def as_damage(path: PathLike) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file as a fault of the file."""
    try:
        yield
    except MismeasureError:
        raise
    except Exception as error:  # a parser that is given arbitrary bytes fails in arbitrary ways
        raise DataError(f"{path} is truncated or damaged ({error}). Restore it from a copy, or fit again.") from error


def _digest(arrays: Mapping[str, Array]) -> str:
    """Of every variable's name and big-endian bytes, in the order of the names."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(arrays[name], arrays[name].dtype.newbyteorder(">")).tobytes())
    return digest.hexdigest()
