"""A digest of values, tensors and code, which changes whenever a result might.

Code is read as it is loaded, not from its files, so that a network defined in a notebook counts
and an edit made after the import does not pass for the running version. It is followed through
closures, globals and imports, up to installed libraries, which count by name and version.
Comments and docstrings do not count.
"""

import dis
import hashlib
import importlib
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch


def fingerprint(*values: object, follow: str = "") -> str:
    """Digest ``values``. The module ``follow`` has its package followed even if it is installed."""
    return _Walk(values, follow).digest.hexdigest()


def tensor_hooks(tensor: torch.Tensor) -> list[object]:
    registers = tensor._backward_hooks, tensor._post_accumulate_grad_hooks  # no public names
    return [hook for hooks in registers for hook in (hooks or {}).values()]


def tensor_bytes(tensor: torch.Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


class _Walk:
    def __init__(self, start: object, follow: str) -> None:
        self.digest = hashlib.sha256()
        self.followed = {"advlib", _package(follow)} - {"torch"}
        self.seen: dict[int, tuple[int, object]] = {}  # holds each object, so no id is reused
        self.add(start)

    def add(self, value: Any) -> None:
        if isinstance(value, str | bytes | int | float | None):
            self.digest.update(f"{value!r},".encode())
        elif isinstance(value, torch.Tensor):
            self.add((str(value.dtype), value.shape, value.requires_grad, tensor_hooks(value)))
            self.digest.update(tensor_bytes(value.to_dense()))
        elif isinstance(value, tuple | list):
            self.add(len(value))
            for item in value:
                self.add(item)
        elif isinstance(value, set | frozenset):
            self.add(sorted(map(_plain_repr, value)))
        elif id(value) in self.seen:
            self.add(("again", self.seen[id(value)][0]))
        else:
            self.seen[id(value)] = len(self.seen), value
            self.add(self.parts(value))

    def parts(self, value: Any) -> Any:
        """Return the simpler values that decide how ``value`` behaves."""
        if isinstance(value, ModuleType):
            return self.library(value.__name__) or _members(value)
        if isinstance(value, type):
            library = self.library(value.__module__)
            return (library, value.__qualname__) if library else (value.__bases__, _members(value))
        if isinstance(value, FunctionType):
            return self.function_parts(value)
        if isinstance(value, CodeType):
            return _code_digest(value)
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, torch.jit.ScriptModule):
            # A graph's comments and mangled names tell where and when it was made.
            graph = str(getattr(value, "inlined_graph", ""))
            return re.sub(r"#.*|___torch_mangle_\d+\.", "", graph), dict(value.state_dict())
        if isinstance(value, torch.nn.Module):
            # Hooks are filed under numbers that count up through the whole process.
            return type(value), [
                (name, list(item.values()) if _is_hooks(name, item) else item)
                for name, item in vars(value).items()
            ]
        if isinstance(value, staticmethod | classmethod):
            return value.__func__
        if isinstance(value, property):
            return value.fget
        if isinstance(value, Mapping):
            return list(value.items())
        try:  # what pickle would store, which covers arrays, tables, partials and __slots__
            recipe = value.__reduce_ex__(4)
        except Exception:
            return type(value), getattr(value, "__dict__", None) or _plain_repr(value)
        if isinstance(recipe, str):
            return recipe, getattr(value, "__wrapped__", None)
        return [list(part) if isinstance(part, Iterator) else part for part in recipe]

    def function_parts(self, function: FunctionType) -> Any:
        captured = []
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                captured.append(cell.cell_contents)
        namespace = function.__globals__
        if library := self.library(namespace.get("__name__")):
            return library, function.__qualname__, captured  # a decorator may hold the user's code
        defaults = function.__defaults__, function.__kwdefaults__
        return function.__code__, defaults, captured, list(self.uses(function.__code__, namespace))

    def uses(self, code: CodeType, namespace: dict[str, Any]) -> Iterator[object]:
        """Yield the globals that ``code`` reads and the modules that it imports."""
        steps = _instructions(code)
        for index, (operation, argument) in enumerate(steps):
            if operation in ("LOAD_GLOBAL", "LOAD_NAME"):
                yield namespace.get(argument)
            elif operation == "IMPORT_NAME":
                level, names = steps[index - 2][1], steps[index - 1][1]
                with suppress(ImportError):
                    yield importlib.__import__(argument, namespace, None, names or (), level)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from self.uses(constant, namespace)

    def library(self, module: str | None) -> tuple[str, str] | None:
        """Return the name and version of ``module`` if it belongs to a library."""
        package = _package(module)
        if package in sys.stdlib_module_names:
            return str(module), "{}.{}".format(*sys.version_info)
        home = str(getattr(sys.modules.get(package), "__file__", ""))
        if package in self.followed or not re.search(r"(site|dist)-packages", home):
            return None
        return str(module), str(getattr(sys.modules[package], "__version__", ""))


@cache
def _code_digest(code: CodeType) -> str:
    # Instructions name the constants that they use, whereas a docstring shifts their numbers.
    return fingerprint(code.co_varnames, _instructions(code))


@cache
def _instructions(code: CodeType) -> list[tuple[str, Any]]:
    steps = dis.get_instructions(code)
    return [(step.opname, step.argval) for step in steps if step.opname != "EXTENDED_ARG"]


def _is_hooks(name: str, item: object) -> bool:
    return name.startswith("_") and "hooks" in name and isinstance(item, Mapping)


def _members(holder: type | ModuleType) -> list[tuple[str, object]]:
    """A class's or module's own names, less the bookkeeping that Python adds as it runs."""
    return [
        (name, member)
        for name, member in sorted(vars(holder).items())
        if not name.startswith("__") or isinstance(member, FunctionType)
    ]


def _plain_repr(value: object) -> str:
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
