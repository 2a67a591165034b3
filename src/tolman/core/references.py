"""Users' classes and functions, named as `path/file.py:Name` or `package.module:Name`."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import sys
import uuid
from pathlib import Path
from types import ModuleType
from typing import Any

from tolman.core.errors import UsageError, missing_extra, suggest

LIVE = "python-object:"  # starts the name of an object that no other process can import
ONLINE = f"{LIVE}online"  # the environment of a run that a simulator drives
UNITY = "unity:"  # starts the name of Unity's editor or of a build

given: dict[str, Any] = {}  # the objects passed from Python in this process, by reference
loading: list[Path] = []  # the users' files that are being imported right now


def is_reference(text: str) -> bool:
    place, _, name = text.rpartition(":")
    named = bool(place) and all(part.isidentifier() for part in name.split("."))
    return named or text.startswith(LIVE)


def absolute(reference: str) -> str:
    """The same reference, usable from any working directory."""
    if reference.lower().startswith(UNITY):
        target = reference[len(UNITY) :]
        editor = target.lower() == "editor"
        return UNITY + ("editor" if editor else str(Path(target).expanduser().absolute()))
    place, _, name = reference.rpartition(":")
    return f"{Path(place).expanduser().resolve()}:{name}" if place.endswith(".py") else reference


def short_name(reference: str) -> str:
    """Without the place that it comes from."""
    name = reference.rpartition(":")[2]
    return Path(name).stem if reference.startswith(UNITY) else name


def live_name(label: str) -> str:
    return f"{LIVE}{uuid.uuid4().hex[:8]}:{label.strip('<>')}"


def refer_to(target: Any) -> str:
    """A reference that `resolve` maps to `target`: in any process, if `target` is importable."""
    module = sys.modules.get(getattr(target, "__module__", ""))
    name = getattr(target, "__qualname__", "")
    file = getattr(module, "__file__", None)
    if module is None or not file or getattr(module, name, None) is not target:
        reference = live_name(getattr(target, "__name__", type(target).__name__))
    elif "site-packages" in Path(file).parts or module.__name__.startswith("tolman."):
        reference = f"{module.__name__}:{name}"
    else:
        reference = absolute(f"{file}:{name}")
    given[reference] = target
    return reference


def rebind(old: str, new: str) -> str:
    """`old`, now for the object behind `new`, if both are live names with one label; else `new`."""
    live = old.startswith(LIVE) and new.startswith(LIVE)
    if not live or old.rpartition(":")[2] != new.rpartition(":")[2]:
        return new
    given[old] = given[new]
    return old


def resolve(reference: str) -> Any:
    """Import what `reference` names. This runs the user's code."""
    if reference in given:
        return given[reference]
    place, _, name = reference.rpartition(":")
    if reference == ONLINE:
        raise UsageError(
            "This run belongs to an OnlineAgent, and has no environment. Name one to evaluate in "
            "(--env), or make the OnlineAgent again to go on learning."
        )
    if reference.startswith(LIVE):
        raise UsageError(
            f"{name} was a Python object that cannot be imported by name. Pass it again from "
            "Python, or name it as path/file.py:Name."
        )
    if not is_reference(reference):
        raise UsageError(f"{reference!r} should be path/file.py:Name or package.module:Name.")
    found: Any = import_file(place) if place.endswith(".py") else import_users(place)
    for part in name.split("."):
        if not hasattr(found, part):
            public = [k for k, value in getattr(found, "__dict__", {}).items() if callable(value)]
            raise UsageError(f"{place} has nothing named {part}. {suggest(part, public)}")
        found = getattr(found, part)
    return found


def import_users(module: str) -> ModuleType:
    """Import a module that is installed or lies in the working directory."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return importlib.import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise UsageError(f"There is no module named {module}.") from None
        raise UsageError(f"Importing {module} raised {error!r}.") from error


def import_extra(module: str, extra: str, what: str) -> Any:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise missing_extra(what, extra) from None


def import_file(file: str) -> ModuleType:
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        siblings = [file.name for file in path.parent.glob("*.py")]
        raise UsageError(f"There is no file {path}. {suggest(path.name, siblings)}")
    source = path.read_bytes()
    name = f"tolman_user_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # the file may import its neighbours
    loading.append(path)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        del sys.modules[name]
        raise UsageError(f"Importing {path} raised {error!r}.") from error
    finally:
        loading.pop()
    return module
