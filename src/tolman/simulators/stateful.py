"""Adapters for PyTorch simulators with a state of their own: Isaac Lab, ManiSkill and rsl_rl."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from tolman.core.errors import EnvError
from tolman.envs.episode_info import SUCCESS_KEY
from tolman.simulators.base import Counters, Outcome, Simulator
from tolman.specs.spaces import Space

SEEDS = 2**31  # that every simulator takes


def _cloned(observation: Any) -> Any:
    if isinstance(observation, Mapping):
        return {key: _cloned(part) for key, part in observation.items()}
    return observation.clone()


def _space_of(observation: Any) -> Space:
    """The space of one copy's part of a batch of observations."""
    if not isinstance(observation, Tensor):
        return spaces.Dict([(key, _space_of(part)) for key, part in observation.items()])
    shape = tuple(observation.shape[1:])
    if observation.dtype == torch.uint8:
        return spaces.Box(0, 255, shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def _counters_of(env: Any) -> Counters | None:
    """The step counters and their limit, under the names that Isaac Lab and rsl_rl give them."""
    steps = getattr(env, "episode_length_buf", None)
    limit = getattr(env, "max_episode_length", None)
    return (steps, limit) if isinstance(steps, Tensor) and limit is not None else None


class IsaacLabSimulator(Simulator):
    """A Gymnasium environment of tensors that resets its ended copies within `step`.

    Isaac Lab and mjlab have this shape.
    """

    def __init__(self, env: Any) -> None:
        core = env.unwrapped
        read = getattr(env, "get_wrapper_attr", None) or env.__getattribute__
        spaces_of_one = read("single_observation_space"), read("single_action_space")
        super().__init__(env, core.num_envs, torch.device(core.device), *spaces_of_one)

    def _reset(self, seed: int) -> Any:
        return self.source.reset(seed=seed % SEEDS)[0]

    def _step_counters(self) -> Counters | None:
        return _counters_of(self.source.unwrapped)

    def _step(self, actions: Any) -> Outcome:
        obs, reward, terminated, truncated, extras = self.source.step(actions)
        self.report(extras.get("log"))
        return Outcome(obs, reward, terminated, truncated, extras.get("final_obs"), extras)


class ManiSkillSimulator(IsaacLabSimulator):
    """A ManiSkill environment, with or without its vector wrapper.

    Without it, the ended copies are reset here, which has to wait for the device.
    """

    def _step(self, actions: Any) -> Outcome:
        obs, reward, terminated, truncated, info = self.source.step(actions)
        final = info.get("final_observation")
        info = info.get("final_info", info)
        ended = terminated | truncated
        if not getattr(self.source, "auto_reset", False) and ended.any():
            final = _cloned(obs)
            reward, terminated, truncated = reward.clone(), terminated.clone(), truncated.clone()
            info = {key: x.clone() if isinstance(x, Tensor) else x for key, x in info.items()}
            obs, _ = self.source.reset(options={"env_idx": ended.nonzero()[:, 0]})
        self.report(info.get("episode"), ended)
        if "success" in info:
            info = {SUCCESS_KEY: info["success"], **info}
        return Outcome(obs, reward, terminated, truncated, final, info)


class RslRlSimulator(Simulator):
    """A `VecEnv` of rsl_rl, which declares no spaces and need not have a `reset`."""

    def __init__(self, env: Any) -> None:
        bound = getattr(env, "clip_actions", None) or np.inf
        actions = spaces.Box(-bound, bound, (env.num_actions,), np.float32)
        first = env.get_observations()
        if isinstance(first, tuple):
            raise EnvError(
                "get_observations returns a tuple, as it did before rsl_rl 3. Return only the "
                "observations, as a tensor or as a dict of tensors by group."
            )
        observations = _space_of(first)
        super().__init__(env, env.num_envs, torch.device(env.device), observations, actions)

    def _reset(self, seed: int) -> Any:
        env = self.source
        if hasattr(env, "reset"):
            env.reset()
        elif _counters_of(env) is None:
            raise EnvError(
                "The simulator needs a `reset`, or else episode_length_buf and max_episode_length."
            )
        elif env.episode_length_buf.any():  # so every episode times out in one more step
            env.episode_length_buf[:] = env.max_episode_length
            idle = torch.zeros(self.copies, env.num_actions, device=self._home)
            if not env.step(idle)[2].all():
                raise EnvError(
                    "The simulator has no `reset`, and its episodes do not end when "
                    "episode_length_buf reaches max_episode_length. Give it a `reset`."
                )
        return env.get_observations()

    def _step_counters(self) -> Counters | None:
        return _counters_of(self.source)

    def _step(self, actions: Any) -> Outcome:
        obs, reward, done, extras = self.source.step(actions)
        self.report(extras.get("log", extras.get("episode")))
        done = done.bool()
        timed_out = done & extras["time_outs"].bool() if "time_outs" in extras else done & False
        return Outcome(obs, reward, done & ~timed_out, timed_out, extras.get("final_obs"), extras)
