"""Files that appear whole or not at all, and that say so when they are damaged."""

import hashlib
import json
import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from advlib.experiments.fingerprint import tensor_bytes

FORMAT_VERSION = 1


class DamagedFile(ValueError):
    """The file is cut short, altered, or was not written by advlib."""


@dataclass(frozen=True, eq=False)
class Stored:
    tensors: dict[str, Tensor]
    info: dict[str, Any]

    def group(self, name: str) -> dict[str, Tensor]:
        """The tensors that are stored as ``name/KEY``, under their keys."""
        start = f"{name}/"
        return {k.removeprefix(start): v for k, v in self.tensors.items() if k.startswith(start)}


def grouped(name: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{name}/{key}": tensor for key, tensor in tensors.items()}


def write_atomically(path: Path, content: bytes) -> None:
    unfinished = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        raise OSError(
            error.errno,
            f"Cannot write {path}: {error.strerror}. Finished work is kept: put this right and "
            "run the same command again.",
        ) from error
    finally:
        unfinished.unlink(missing_ok=True)


def link(source: Path, path: Path) -> None:
    """Give a file a second name, which outlives the first. Not every file system has hard links."""
    try:
        path.hardlink_to(source)
    except OSError:
        if not (path.exists() and path.samefile(source)):
            write_atomically(path, source.read_bytes())


def write_json(path: Path, record: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1, allow_nan=False)
    write_atomically(path, f"{text}\n".encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        version = record["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedFile(f"{path} is damaged or was not written by advlib ({error})") from error
    _check_version(path, version)
    return record


def save(path: Path, stored: Stored) -> None:
    # Copies, since safetensors refuses tensors that share memory, as tied weights do.
    tensors = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in stored.tensors.items()
    }
    info = json.dumps(stored.info)
    header = {"format_version": str(FORMAT_VERSION), "info": info}
    header["sha256"] = _checksum(tensors, info)
    write_atomically(path, safetensors.torch.save(tensors, header))


def load(path: Path) -> Stored:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        version, info, checksum = int(header["format_version"]), header["info"], header["sha256"]
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise DamagedFile(f"{path} is damaged or was not written by advlib ({error})") from error
    _check_version(path, version)
    if checksum != _checksum(tensors, info):
        raise DamagedFile(f"{path} is damaged (its checksum does not match)")
    return Stored(tensors, json.loads(info))


def _check_version(path: Path, version: int) -> None:
    if version != FORMAT_VERSION:
        raise DamagedFile(
            f"{path} has format version {version}, and this advlib reads version {FORMAT_VERSION}"
        )


def _checksum(tensors: dict[str, Tensor], info: str) -> str:
    """Part of the file format: it must give the same digest in every release."""
    digest = hashlib.sha256(info.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor_bytes(tensor))
    return digest.hexdigest()
