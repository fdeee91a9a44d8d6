"""Write several files so that a failure or an interruption leaves what was there."""

import errno
import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


def refuse_existing(paths: Collection[Path], force: bool) -> None:
    """Stop before a file is replaced unasked."""
    if not force and (taken := next(filter(os.path.lexists, paths), None)):
        raise FileExistsError(f"{taken} exists; use --force to replace it")


@contextmanager
def staging(folder: Path, only: Collection[str] | None = None) -> Iterator[Path]:
    """Yield a scratch folder. If all goes well, its files, or `only` some, then take their places in `folder`."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
            yield (staged := Path(scratch))
            files = [path for path in staged.rglob("*") if path.is_file() and (only is None or path.name in only)]
            for path in sorted(files, key=lambda path: -len(path.parts)):  # Data comes before what describes it.
                (place := folder / path.relative_to(staged)).parent.mkdir(exist_ok=True)
                path.replace(place)
    except SafetensorError as error:
        raise OSError(f"cannot write to {folder}: {error}") from error
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
        raise OSError(f"cannot write to {folder}: {os.strerror(error.errno)}") from error
