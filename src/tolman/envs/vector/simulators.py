"""Recognise a batched simulator by its shape, without importing it or PyTorch."""

from __future__ import annotations

import atexit
import copy
import importlib
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from tolman.config import references
from tolman.core.errors import UsageError
from tolman.envs.cost_step import CostInInfo
from tolman.envs.vector.slot import close_quietly
from tolman.envs.wrappers.applying import time_limit, wrapper_chain

TENSOR_ENV = "pure:PureSimulator"
BRAX = "jax_based:BraxSimulator"
GYMNAX = "jax_based:GymnaxSimulator"
STATELESS = (TENSOR_ENV, BRAX, GYMNAX)  # pure functions, of which there can be any number of copies
_VIEWS = "tolman.simulators.views"  # which imports PyTorch
_ADDED_BY_MAKE = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.TimeLimit,
    CostInInfo,
)
_built: dict[str, tuple[dict[str, Any], Any]] = {}  # by name: the arguments, and the instance


def _has(env: Any, *names: str) -> bool:
    """Whether an object has these attributes. No property is evaluated, as it may be costly."""
    return all(hasattr(type(env), name) or hasattr(env, name) for name in names)


def is_tensor_env(kind: Any) -> bool:
    """Whether a class is a `TensorEnv`."""
    return any(x.__module__ == "tolman.simulators.tensor_env" for x in getattr(kind, "__mro__", ()))


def adapter_of(env: Any) -> str | None:
    """The class in `tolman.simulators` that takes this object; None if it is no simulator."""
    if isinstance(env, tuple) and len(env) == 2:
        return GYMNAX if adapter_of(env[0]) == GYMNAX else None
    if isinstance(env, gym.Env):
        *wrappers, core = wrapper_chain(env)
        if is_tensor_env(type(core)):
            return TENSOR_ENV if all(type(x) in _ADDED_BY_MAKE for x in wrappers) else None
    elif _has(env, "observation_size", "action_size", "reset", "step"):
        return BRAX
    elif _has(env, "default_params", "reset", "step"):
        return GYMNAX
    if _has(env, "get_observations", "num_actions", "num_envs"):
        return "stateful:RslRlSimulator"
    core = getattr(env, "unwrapped", None)
    if not _has(core, "num_envs", "device", "single_action_space"):
        return None
    if _has(core, "reconfiguration_freq"):
        return "stateful:ManiSkillSimulator"
    return None if isinstance(core, VectorEnv) else "stateful:IsaacLabSimulator"


def is_stateless(env: Any) -> bool:
    """Whether an object is a simulator of pure functions."""
    return adapter_of(env) in STATELESS


def as_vector(env: Any, copies: int, limit: int | None, compiling: bool) -> Any:
    """Adapt a simulator as a vector environment. Only a stateless one heeds `copies`."""
    name = adapter_of(env)
    adapter = references.resolve(f"tolman.simulators.{name}")
    if name == TENSOR_ENV:
        simulator = adapter(env.unwrapped, copies, limit or time_limit(env))
    elif name in STATELESS:
        simulator = adapter(env, copies, limit)
    elif limit:
        raise UsageError("This simulator ends its own episodes, so env.time_limit cannot apply.")
    else:
        simulator = adapter(env)
    return _views().SimulatorVectorEnv(simulator, compiling)


def as_single(env: Any, limit: int | None) -> Any:
    """Adapt a stateless simulator as an ordinary environment, of which there may be several."""
    if adapter_of(env) == TENSOR_ENV:
        single = copy.deepcopy(env)
        if limit:  # the run's wrapper takes its place
            single.unwrapped.max_episode_steps = None
        return single
    vector = as_vector(env, 1, limit, compiling=False)
    if vector.num_envs != 1:
        raise UsageError("This simulator comes in a batch, and not as a single environment.")
    return _views().SingleCopy(vector)


def simulator_of(env: Any) -> Any:
    """The simulator under a result of `as_vector`; None for any other environment."""
    return env.simulator if type(env).__module__ == _VIEWS else None


def _views() -> Any:
    return importlib.import_module(_VIEWS)


def build_once(name: str, kwargs: dict[str, Any], any_size: bool, build: Callable[[], Any]) -> Any:
    """Build an environment, or return the simulator that this process has built in that way.

    A simulator with a state of its own may exist only once, and can take minutes to start, so it
    stays open. With `any_size`, it serves whatever `num_envs` it was built with.
    """
    if name in _built:
        before, env = _built[name]
        ignored = {"num_envs": None, "render_mode": None} if any_size else {}
        if repr(sorted((before | ignored).items())) == repr(sorted((kwargs | ignored).items())):
            return env
        close_quietly(_built.pop(name)[1])
    env = build()
    if adapter_of(env) not in (None, *STATELESS):
        _built[name] = kwargs, env
    return env


@atexit.register
def close_built() -> None:
    """Close the simulators that `build_once` has kept open."""
    while _built:
        close_quietly(_built.popitem()[1][1])
