"""Writing a file so that it is either complete or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from mismeasure.exceptions import DataError

PathLike: TypeAlias = str | os.PathLike[str]


def writable(path: PathLike) -> Path:
    """The file that `path` leads to, if one can be put there. Call it before long work whose result goes there."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if target.exists() and not target.is_file():
        raise DataError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
    if not target.parent.is_dir():
        raise DataError(f"Cannot write {path}: there is no folder {target.parent}.")
    if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
        raise DataError(f"Cannot write {path}: permission denied.")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A new file to write, which takes the place of `path` once the block has ended without an error."""
    target = writable(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    draft.touch(exist_ok=False)
    try:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
