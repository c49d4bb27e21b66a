"""Writing a file so that it is either complete or untouched."""

import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from mismeasure.exceptions import DataError

PathLike: TypeAlias = str | os.PathLike[str]

DRAFTS = f"mismeasure-{'[0-9a-f]' * 16}.part"
GRACE = 60.0  # seconds: far longer than a writer is ever without its lock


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
    """A new file to write, which takes the place of `path` once the block has ended without an error.

    A process that is killed cannot remove its draft. So drafts are not hidden, and each write clears its folder of
    those that no process is using.
    """
    target = writable(path)
    _remove_abandoned(target.parent)
    draft = target.with_name(f"mismeasure-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # A file system without locks: nothing there is taken to be abandoned.
                _lock(file)
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            os.fsync(file.fileno())
            if sys.platform == "win32":  # It cannot rename a file that is open.
                file.close()
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _lock(file: IO[bytes]) -> None:
    """Mark a file as in use until it is closed or its process ends. Windows deletes no open file, so needs no lock."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _remove_abandoned(folder: Path) -> None:
    for draft in folder.glob(DRAFTS):
        with suppress(OSError):  # It is in use, is gone already, or is not ours to remove.
            status = draft.lstat()
            # A writer is without its lock while its draft is still empty, and on Windows just before the renaming.
            may_be_unlocked = not status.st_size or sys.platform == "win32"
            if stat.S_ISREG(status.st_mode) and not (may_be_unlocked and time.time() - status.st_mtime < GRACE):
                with draft.open("rb+") as file:
                    _lock(file)
                draft.unlink()
