"""A JSON document that may hold arrays, as one ZIP file. Reading one runs no code."""

import errno
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

import numpy as np
import scipy.sparse as sp

# A JSON object, whose values may also be NumPy arrays and sparse matrices.
Document: TypeAlias = dict[str, Any]
PathLike: TypeAlias = str | os.PathLike[str]

FORMAT = "classicml model"
VERSION = 1
DOCUMENT = "model.json"
# What zipfile, NumPy and our own reading raise on bytes or entries that are not as they should be.
DAMAGE = (
    BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
)


@contextmanager
def reporting_damage(path: PathLike) -> Iterator[None]:
    """Turn any fault in a file's contents into one error that names the file."""
    try:
        yield
    except DAMAGE as fault:
        raise ValueError(
            f"{os.fspath(path)!r} is damaged, or is not a model that classicml saved "
            f"({type(fault).__name__}: {fault})."
        ) from fault


def write(document: Document, path: PathLike) -> None:
    """Write the file whole, or else leave what was there."""
    with _replacing(path) as file, ZipFile(file, "w") as archive:
        whole = {"format": FORMAT, "version": VERSION, **document}
        text = json.dumps(whole, default=partial(_as_json, archive), indent=1)
        # A ZipInfo has a fixed date, so equal models give equal bytes.
        archive.writestr(ZipInfo(DOCUMENT), text, ZIP_DEFLATED)


def read(path: PathLike) -> Document:
    """The document of a file that is whole, and is in a version that this release knows."""
    with open(path, "rb") as file:
        with reporting_damage(path):
            archive = ZipFile(file)
            if member := archive.testzip():
                raise BadZipFile(f"{member} does not match its checksum")
            text = archive.read(DOCUMENT)
            header = json.loads(text)
            if header["format"] != FORMAT or header["version"] < 1:
                raise ValueError("it does not declare the format")
        if header["version"] > VERSION:
            raise ValueError(
                f"{os.fspath(path)!r} has format version {header['version']}, from a newer "
                f"classicml. This one reads up to version {VERSION}, so upgrade it."
            )
        with reporting_damage(path):
            return json.loads(text, object_hook=partial(_from_json, archive))


def _as_json(archive: ZipFile, value: object) -> object:
    """What stands in the document for a value that JSON lacks. An array goes into the archive."""
    if isinstance(value, np.generic):
        return _scalar(value)
    if sp.issparse(value):
        matrix = sp.csr_array(value)
        parts = {name: getattr(matrix, name) for name in ("data", "indices", "indptr")}
        return {"$sparse": parts | {"shape": matrix.shape}}
    if not isinstance(value, np.ndarray):
        raise TypeError(f"A model's file holds only plain data, so {value!r} cannot be saved.")
    if value.dtype.hasobject:
        return {"$objects": [_scalar(entry) for entry in value.tolist()]}
    name = f"{len(archive.filelist)}.npy"
    with archive.open(ZipInfo(name), "w", force_zip64=True) as member:
        np.lib.format.write_array(member, value, allow_pickle=False)
    return {"$array": name}


def _scalar(value: object) -> object:
    """A number, a string or None as it is, and anything else as its text."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _from_json(archive: ZipFile, entry: Document) -> object:
    if "$array" in entry:
        with archive.open(entry["$array"]) as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    if "$objects" in entry:
        return np.array(entry["$objects"], dtype=object)
    if parts := entry.get("$sparse"):
        matrix = sp.csr_array((parts["data"], parts["indices"], parts["indptr"]), parts["shape"])
        matrix.check_format()  # SciPy's products trust the indices.
        return matrix
    return entry


@contextmanager
def _replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file, which takes the place of ``path`` only once it is complete."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"{os.fspath(path)!r} is a folder or a device. Give the name of a file.")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        error.filename = os.fspath(path)  # The draft's name would mean nothing to the user.
        raise
    finally:
        draft.unlink(missing_ok=True)
