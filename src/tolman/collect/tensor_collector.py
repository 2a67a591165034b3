"""The collector of a batched simulator, which acts and writes rows without leaving the device."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tolman.collect.collector import restore_env
from tolman.collect.tensor_episodes import TensorEpisodes
from tolman.config.task_size import MANY
from tolman.core.errors import EnvError, TolmanError
from tolman.envs.base import Call, Env
from tolman.envs.episode_info import InfoKeys
from tolman.envs.vector.gym_adapter import failure
from tolman.envs.watchdog import STEP, Hang, watched
from tolman.learners.tensor.base import TensorLearner
from tolman.policies.policy import Policy
from tolman.runtime.functions import Function, Runtime
from tolman.runtime.noise import Noise
from tolman.runtime.staging import to_device
from tolman.runtime.tensor_noise import TensorNoise
from tolman.simulators.base import Simulator, Tensors, per_copy, tensor_dtype
from tolman.specs.episode import Episode
from tolman.specs.spec import MASK_KEY

MOST_TRANSITIONS = 4096  # in one call of `step`, unless that leaves each copy fewer than:
USUAL_STEPS = 32
REPORT_EVERY = 16  # steps of each copy, at least, between two reads of the episodes that have ended
REWARD = "the reward"
_LARGEST = torch.finfo(torch.float32).max


class TensorCollector:
    """Steps a simulator with a policy, up to where its learner next has something to do.

    For a `TensorEnv`, acting, stepping and writing are one compiled function, which repeats.
    Any other simulator is stepped from Python, between two compiled functions. `is_over` tells
    whether a count of transitions ends the run.

    Attributes:
        faults: By what was wrong, `[copies]` flags for the copies that have given a bad value.
        unreported: The steps of each copy whose ended episodes have not been read yet.
    """

    SAVED_ATTRIBUTES = ("noise", "memory", "uniform", "tracker", "faults", "unreported")

    def __init__(
        self,
        env: Env,
        policy: Policy,
        learner: TensorLearner,
        runtime: Runtime,
        info_keys: InfoKeys,
        seed: int,
        is_over: Callable[[int], bool],
    ) -> None:
        device = runtime.device
        copies = env.streams
        self.noise = TensorNoise(seed, device)
        self.memory = {
            name: torch.zeros(copies, *shape, dtype=tensor_dtype(dtype), device=device)
            for name, (shape, dtype) in policy.memory_columns.items()
        }
        self.uniform = False
        self._most_steps = max(MOST_TRANSITIONS // copies, USUAL_STEPS)
        self.tracker = TensorEpisodes(copies, self._most_steps + REPORT_EVERY, info_keys, device)
        self.unreported = 0
        stored = [x for x in policy.spec.observations.leaves if x.name in learner.rows.columns]
        self._floats = [leaf.name for leaf in stored if leaf.dtype.kind == "f"]
        self._categories = {
            leaf.name: (to_device(leaf.low, device), to_device(leaf.high, device))
            for leaf in stored
            if leaf.categorical
        }
        names = [REWARD, *self._floats, *self._categories]
        names += ["mask"] if policy.spec.masked else []
        self.faults = {x: torch.zeros(copies, dtype=torch.bool, device=device) for x in names}
        self._env = env
        self._policy = policy
        self._learner = learner
        self._runtime = runtime
        self._info_keys = info_keys
        self._is_over = is_over
        self._episodes: list[Episode] = []
        self._adopt_simulator()

    def _adopt_simulator(self) -> None:
        self._simulator: Simulator = self._env.simulator
        self._simulator.to(self._runtime.device)
        self._functions: dict[str, Function] = {}

    @property
    def episodes(self) -> list[Episode]:
        """The finished episodes, until the caller empties the list."""
        return self._episodes

    def act_uniformly(self, role: str, uniform: bool) -> None:
        """Act at random, as in a warm-up, or by the policy again."""
        self.uniform = uniform

    @torch.no_grad()
    def reset(self, seed: int) -> None:
        """Start every copy afresh. Episodes in progress are cut: truncated, and never scored.

        Many copies have short rollouts, each of which would show one phase of an episode alone if
        they all timed out together. So their first episodes are staggered, and not scored.
        """
        self._episodes += self.tracker.take(self.unreported)
        self.unreported = 0
        self._env.reset(seed)
        self.tracker.drop()
        if self._env.streams >= MANY:
            self.tracker.shortened = self._simulator.stagger()
        self._learner.statistics.returns.zero_()
        for memory in self.memory.values():
            memory.zero_()
        self._learner.rows.begin(self._checked(self._simulator.obs, acts=True))

    def step(self) -> int:
        """Step every copy until the learner is next due, and return the number of transitions."""
        rows = self._learner.rows
        steps = math.ceil((self._learner.next_stop() - rows.transitions) / rows.copies)
        steps = min(max(steps, 1), self._most_steps)
        mode = "uniform" if self.uniform else "exploring"
        if self._simulator.is_traceable:
            self._guarded(self._function("the rollout", self._whole_step, mode).repeat, steps)
        else:
            for _ in range(steps):
                self._function("the policy", self._decide, mode)()
                self._guarded(self._advance)
                self._function("the write", self._write, "")()
        rows.transitions += steps * rows.copies
        self.unreported += steps
        if self.unreported >= REPORT_EVERY or self._is_over(rows.transitions):
            self._report()
        return steps * rows.copies

    @watched(STEP)
    def _guarded(self, call: Callable[..., None], *arguments: int) -> None:
        try:
            call(*arguments)
        except Exception as error:
            if isinstance(error, TolmanError) and not isinstance(error, Hang):
                raise
            raise failure("step", error) from error

    def _function(self, name: str, body: Callable[[bool, Noise], None], mode: str) -> Function:
        key = f"{name} {mode}"
        if key not in self._functions:
            subjects = [self._policy, *([self._simulator.source] if self._is_pure else [])]
            self._functions[key] = self._runtime.function(
                functools.partial(body, mode == "uniform"), self.noise, name, mode, subjects
            )
        return self._functions[key]

    @property
    def _is_pure(self) -> bool:
        return self._simulator.is_traceable

    def _whole_step(self, uniform: bool, noise: Noise) -> None:
        self._decide(uniform, noise)
        self._advance()
        self._write(uniform, noise)

    def _with_mask(self, obs: Tensors) -> Tensors:
        if not self._policy.spec.masked:
            return obs
        return obs | {"mask": obs[f"obs.{MASK_KEY}"].flatten(1) != 0}

    @torch.no_grad()
    def _decide(self, uniform: bool, noise: Noise) -> None:
        """Choose and record every copy's action."""
        simulator = self._simulator
        decision = self._policy(self._with_mask(simulator.obs), self.memory, noise, uniform)
        self._learner.rows.record(decision.stored)
        for name, action in decision.env_action.items():
            simulator.actions[name].copy_(action)
        for name, memory in decision.memory.items():
            self.memory[name].copy_(memory)

    def _advance(self) -> None:
        self._simulator.advance()
        self.tracker.read_info(self._simulator.info)

    @torch.no_grad()
    def _write(self, uniform: bool, noise: Noise) -> None:
        """Write the simulator's last step to the buffer, and count it."""
        simulator = self._simulator
        ends = simulator.terminated, simulator.ended
        self._replace_bad_numbers(REWARD, simulator.reward)
        obs = self._checked(simulator.obs, acts=True)
        final = self._checked(simulator.final, acts=False)
        self._learner.rows.append(obs, final, simulator.reward, *ends)
        self._learner.statistics.follow(simulator.reward, *ends)
        self.tracker.follow(simulator.reward, *ends)
        for memory in self.memory.values():
            memory.masked_fill_(per_copy(simulator.ended, memory), 0)

    def _checked(self, obs: Tensors, acts: bool) -> Tensors:
        """Return observations that are safe to learn from, and note the faults in them."""
        for name in self._floats:
            self._replace_bad_numbers(name, obs[name])
        for name, (low, high) in self._categories.items():
            nearest = torch.maximum(torch.minimum(obs[name], high), low)
            self._note(name, nearest != obs[name])
            obs[name].copy_(nearest)
        obs = self._with_mask(obs)
        if (legal := self._policy.actions.legal(obs.get("mask"))) is not None:
            is_stuck = ~legal.any(-1).all(-1)
            obs["mask"] = obs["mask"] | is_stuck.unsqueeze(-1)
            if acts:  # no action is taken at a final row, and a bootstrap may use any
                self.faults["mask"].logical_or_(is_stuck)
        return obs

    def _replace_bad_numbers(self, name: str, values: Tensor) -> None:
        is_bad = ~(values.float().abs() <= _LARGEST)
        self._note(name, is_bad)
        values.masked_fill_(is_bad, 0)

    def _note(self, name: str, is_bad: Tensor) -> None:
        self.faults[name].logical_or_(is_bad.reshape(len(is_bad), -1).any(1))

    def _report(self) -> None:
        """Read the ended episodes from the device, and raise `EnvError` for any fault."""
        steps = self.unreported
        self.unreported = 0
        self._episodes += self.tracker.take(steps)
        if self._episodes:
            self._info_keys.confirm(self._simulator.info)
        for name, flags in self.faults.items():
            if not flags.any():
                continue
            where = f"Copy {int(flags.int().argmax())}, within its last {steps} steps"
            for others in self.faults.values():
                others.zero_()
            if name == "mask":
                raise EnvError(
                    f"{where}: the mask leaves no legal action. End the episode there, or keep one "
                    "action legal."
                )
            if name in self._categories:
                raise EnvError(f"{where}: {name} has a value that its space does not hold.")
            raise EnvError(
                f"{where}: {name} is NaN or infinite. It was stored as 0. Fix the environment; "
                "`tolman check` can help."
            )

    def call_envs(self, call: Call) -> list[Any]:
        """Call a method of the simulator."""
        return self._env.call(call)

    def rebuild_envs(self) -> None:
        """Build the simulator anew, as its factory now makes it."""
        self._env.rebuild()
        self._adopt_simulator()
        self._runtime.forget("the rollout")

    def take_metrics(self) -> dict[str, float]:
        """The simulator's own statistics, since the last call."""
        return self._env.take_metrics()

    def longest_episode(self) -> int:
        """The length so far of the longest episode in progress."""
        return self.tracker.longest()

    def snapshot(self) -> Any:
        """The state of the simulator; None if that cannot be saved."""
        return self._env.snapshot()

    detached_snapshot = snapshot  # it is a copy already

    def restore(self, snapshot: Any, obstacle: str | None) -> str | None:
        """Bring the simulator back to a snapshot, or return the reason why that is impossible."""
        return restore_env(self._env, snapshot, obstacle)

    def close(self) -> None:
        """Do nothing, since the environment is closed by its owner."""
