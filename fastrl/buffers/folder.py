"""The folder of a buffer in files: its header, and how it is created, opened and replaced.

docs/files.md describes the format.
"""

import json
import os
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from fastrl._core.buffers.files import CHECKSUM, REPLACED, Files, Json
from fastrl._core.buffers.locks import access_to
from fastrl._util.files import StrPath, as_path, atomic_write, make_folder
from fastrl._util.formats import Format
from fastrl.buffers.checkpoint import MAX_HEADER_BYTES, header_text

FORMAT: Format[Json] = Format("buffer folder")
MAGIC = "fastrl-buffer-folder"
HEADER, DATA, LOCK = "buffer.json", "buffer.bin", "buffer.lock"


@contextmanager
def opened_or_created(path: StrPath, kind: str, settings: Json) -> Iterator[Files]:
    """The files in which to build a buffer of these settings. One that is there must have the same."""
    folder = as_path("path", path)
    with ExitStack() as stack:
        files = None
        if not (folder / DATA).exists():
            files = stack.enter_context(_created("path", folder, kind, settings))
        if files is None:
            stored, files = stack.enter_context(opened(folder, kind, "path"))
            _check_same(folder, stored, settings)
        yield files


@contextmanager
def created(path: StrPath, kind: str, settings: Json) -> Iterator[Files]:
    """The files of a new buffer, which appears when the block ends, with `settings` as they are then."""
    folder = as_path("folder", path)
    with _created("folder", folder, kind, settings) as files:
        if files is None:
            raise FileExistsError(f"folder must not hold a buffer yet, got {str(folder)!r}.")
        yield files


@contextmanager
def opened(path: StrPath, kind: str, argument: str = "folder") -> Iterator[tuple[Json, Files]]:
    """The settings and the files of the buffer in a folder."""
    folder = as_path(argument, path)
    if not folder.is_dir():
        error = NotADirectoryError if folder.exists() else FileNotFoundError
        hint = " A checkpoint is read by load()." if folder.is_file() else ""
        raise error(f"{argument} must be the folder of a buffer, got {str(folder)!r}.{hint}")
    for name in (HEADER, DATA):
        if not (folder / name).is_file():
            raise FileNotFoundError(f"{argument} must hold a buffer, but {str(folder)!r} has no {name}.")
    header, checksum = _read_header(folder, kind)
    folder = folder.resolve()
    with _closed_on_error(Files(folder / DATA, header["arrays"], access_to(folder / LOCK))) as files:
        if files.head[CHECKSUM] != checksum:
            files.damaged(f"{HEADER} was changed, or does not belong to {DATA}")
        yield header["settings"], files


@contextmanager
def replaced(files: Files, *, reserve: bool) -> Iterator[Files]:
    """A draft, which takes the place of `files` when the block ends. Every handle then moves on to it.

    Without `reserve`, it gets its room on the disk only once the old file has given that back.
    """
    if not (files.path.exists() and os.path.samestat(files.path.stat(), os.fstat(files.mapping.file))):
        raise FileNotFoundError(f"The buffer in {files.name} was moved or removed while in use.")
    with atomic_write(files.path) as partial:
        draft = Files(files.path, files.arrays, None, partial.name)
        try:
            draft.reserves, draft.head[CHECKSUM] = reserve, files.head[CHECKSUM]
            yield draft
        finally:
            draft.close()
        with suppress(OSError):
            os.chmod(partial.name, files.path.stat().st_mode)
        files.head[REPLACED] = 1


@contextmanager
def _created(argument: str, folder: Path, kind: str, settings: Json) -> Iterator[Files | None]:
    """None if the folder has a buffer. The buffer exists from the moment when its data file has its name."""
    made = make_folder(argument, folder)
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"{argument} must be a folder that can be written, got {str(folder)!r}.")
    folder = folder.resolve()
    access = access_to(folder / LOCK)
    try:
        with access.setting_up():
            if not (folder / DATA).exists():
                with ExitStack() as stack, atomic_write(folder / DATA) as partial:
                    files = stack.enter_context(
                        _closed_on_error(Files(folder / DATA, {}, access, partial.name))
                    )
                    yield files
                    _write_header(folder, kind, settings, files)
                return
    except BaseException:
        if made and not (folder / DATA).exists():
            with suppress(OSError):
                for name in (HEADER, LOCK):
                    (folder / name).unlink(missing_ok=True)
                for each in made:
                    each.rmdir()
        raise
    yield None


@contextmanager
def _closed_on_error(files: Files) -> Iterator[Files]:
    """Or else a traceback would keep them open, and the buffer locked."""
    try:
        yield files
    except BaseException:
        files.close(flush=False)
        raise


def _write_header(folder: Path, kind: str, settings: Json, files: Files) -> None:
    header = {"format": MAGIC, "version": FORMAT.version, "kind": kind, "byteorder": sys.byteorder}
    text = header_text({**header, "settings": settings, "arrays": files.arrays})
    files.head[CHECKSUM] = _checksum(json.loads(text))
    with atomic_write(folder / HEADER) as file:
        file.write(text.encode() + b"\n")


def _read_header(folder: Path, kind: str) -> tuple[Json, int]:
    """In the current format, and the checksum of what is stored."""
    subject = repr(str(folder))
    with open(folder / HEADER, "rb") as file:
        text = file.read(MAX_HEADER_BYTES + 2)
    try:
        header = json.loads(text)
        checksum = _checksum(header)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"The buffer in {subject} is damaged: {HEADER} is not JSON ({error}).") from None
    if not isinstance(header, dict) or header.get("format") != MAGIC:
        raise ValueError(f"{subject} holds no buffer: fastrl did not write its {HEADER}.")
    header = FORMAT.upgrade(header, FORMAT.check(subject, header.get("version")))
    if header.get("kind") != kind:
        raise ValueError(f"{subject} must hold a {kind}, got a {header.get('kind')!s:.50}.")
    if header.get("byteorder") != sys.byteorder:
        raise ValueError(f"{subject} was written on a machine of another byte order. Move it by save().")
    arrays = header.get("arrays")
    tables = [header.get("settings"), arrays, *(arrays.values() if isinstance(arrays, dict) else ())]
    if not all(isinstance(table, dict) for table in tables):
        raise ValueError(f"The buffer in {subject} is damaged: {HEADER} lacks its settings or its arrays.")
    return header, checksum


def _checksum(header: object) -> int:
    return zlib.crc32(json.dumps(header, sort_keys=True).encode())


def _check_same(folder: Path, stored: Mapping[str, Any], settings: Json) -> None:
    for name, value in json.loads(json.dumps(settings)).items():
        if name != "device" and stored.get(name, value) != value:
            raise ValueError(
                f"{name} must be that of the buffer in {str(folder)!r}, {_show(stored[name]):.500}, got "
                f"{_show(value):.500}. Use open() to take it as it is, or choose another path."
            )


def _show(setting: Any) -> str:
    """A space as a user would write it."""
    if not isinstance(setting, dict):
        return repr(setting)
    if "parts" in setting:
        return "{" + ", ".join(f"{key!r}: {_show(part)}" for key, part in setting["parts"]) + "}"
    bounds = "" if setting["bounds"] is None else " from {} to {}".format(*setting["bounds"])
    return f"({tuple(setting['shape'])}, {str(np.lib.format.descr_to_dtype(setting['dtype']))!r}){bounds}"
