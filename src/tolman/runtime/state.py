"""Find an object's state by walking it, and put that state back.

State is every public attribute that can change: numbers, arrays, tensors, generators, containers
and other objects. A module's state is its `state_dict`, which is kept apart as weights. Private
attributes are scratch or wiring, and frozen dataclasses are settings. An object with `get_state`
and `set_state` speaks for itself.
"""

from __future__ import annotations

import dataclasses
import inspect
import random
from collections import defaultdict, deque
from collections.abc import Iterator
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tolman.core.errors import RunError
from tolman.core.spaces import Arrays

_SCALARS = (bool, int, float, str, type(None))


def _is_fixed(value: Any) -> bool:
    if isinstance(value, nn.Module | torch.device | torch.dtype | np.dtype | type):
        return True
    frozen = dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]
    return frozen or inspect.isroutine(value)


def _attributes(value: Any) -> dict[str, Any]:
    return {key: item for key, item in vars(value).items() if not key.startswith("_")}


def weights(root: Any) -> dict[str, Tensor]:
    """The parameters and buffers of every module under `root`, each once, under its first name."""
    found: dict[int, tuple[str, Tensor]] = {}
    for path, module in _modules(root, "", set()):
        for name, tensor in module.state_dict(keep_vars=True).items():
            found.setdefault(id(tensor), (f"{path}{name}", tensor.detach()))
    return dict(found.values())


def modules(root: Any) -> list[nn.Module]:
    return [module for _, module in _modules(root, "", set())]


def _modules(value: Any, path: str, seen: set[int]) -> Iterator[tuple[str, nn.Module]]:
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, nn.Module):
        yield path, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _modules(item, f"{path}{key}.", seen)
    elif hasattr(value, "__dict__") and not _is_fixed(value) and not isinstance(value, Tensor):
        for key, item in _attributes(value).items():
            yield from _modules(item, f"{path}{key}.", seen)


def capture(root: Any) -> tuple[Any, Arrays]:
    """The state under `root`, apart from weights, as a JSON tree and the arrays that it names."""
    arrays: Arrays = {}
    seen: set[int] = set()

    def visit(value: Any, path: str) -> Any:
        if isinstance(value, np.number | np.bool_):  # its type decides how later sums round
            return {"scalar": [value.dtype.name, value.item()]}
        if isinstance(value, Enum):
            return {"member": value.name}
        if isinstance(value, _SCALARS):
            return value
        if _is_fixed(value):
            return {"fixed": None}
        if isinstance(value, np.ndarray | Tensor) and value.dtype != object:
            arrays[path] = value.detach().cpu().numpy() if isinstance(value, Tensor) else value
            return {"tensor" if isinstance(value, Tensor) else "array": path}
        if isinstance(value, np.random.Generator):
            return {"generator": visit(value.bit_generator.state, path)}
        if isinstance(value, random.Random):
            return {"random": visit(value.getstate(), path)}
        if isinstance(value, list | tuple | deque):
            items = [visit(item, f"{path}/{index}") for index, item in enumerate(value)]
            return {"tuple" if isinstance(value, tuple) else "list": items}
        if isinstance(value, dict) and all(isinstance(key, str | int) for key in value):
            return {"dict": [[key, visit(item, f"{path}/{key}")] for key, item in value.items()]}
        if id(value) in seen:
            return {"fixed": None}
        seen.add(id(value))
        if hasattr(value, "get_state") and hasattr(value, "set_state"):
            return {"own": visit(value.get_state(), path)}
        if hasattr(value, "__dict__") and not isinstance(value, dict):
            parts = _attributes(value).items()
            return {"object": {key: visit(item, f"{path}/{key}") for key, item in parts}}
        raise RunError(
            f"Cannot save {path.strip('/')}, a {type(value).__name__}. Keep state in numbers, "
            "arrays, tensors, lists and dicts, or start the attribute's name with _ to skip it."
        )

    return visit(root, ""), arrays


def restore(current: Any, node: Any, arrays: Arrays) -> Any:
    """`current` with a captured state. Objects, tensors and generators change in place."""
    if not isinstance(node, dict):
        return node
    ((kind, saved),) = node.items()
    if current is None and kind in ("member", "own", "object"):
        raise RunError(
            "The checkpoint holds an object that a new run does not have yet. Create it in "
            "__init__, or give its owner get_state and set_state."
        )
    match kind:
        case "scalar":
            return np.dtype(saved[0]).type(saved[1])
        case "member":
            return type(current)[saved]
        case "array":
            return np.array(arrays[saved])
        case "tensor":
            tensor = torch.from_numpy(np.array(arrays[saved]))
            if not isinstance(current, Tensor):
                return tensor
            if current.shape != tensor.shape:
                return tensor.to(current.device)
            current.detach().copy_(tensor)
        case "generator":
            current = np.random.default_rng() if current is None else current
            current.bit_generator.state = restore(None, saved, arrays)
        case "random":
            current = random.Random() if current is None else current
            current.setstate(restore(None, saved, arrays))
        case "list" | "tuple":
            old = dict(enumerate(current)) if isinstance(current, list | tuple | deque) else {}
            items = [restore(old.get(index), item, arrays) for index, item in enumerate(saved)]
            if kind == "tuple":
                return getattr(current, "_make", tuple)(items)  # a named tuple stays one
            return deque(items, current.maxlen) if isinstance(current, deque) else items
        case "dict":
            old = current if isinstance(current, dict) else {}
            new = {key: restore(old.get(key), item, arrays) for key, item in saved}
            return defaultdict(old.default_factory, new) if isinstance(old, defaultdict) else new
        case "own":
            current.set_state(restore(None, saved, arrays))
        case "object":
            for key, item in saved.items():
                setattr(current, key, restore(getattr(current, key, None), item, arrays))
    return current
