"""Defaults that the value-based algorithms with replay share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

from tolman.config.algo import BatchSize, OffPolicyConfig, RewardNorm
from tolman.config.schema import Count, Fraction, Needs, NonNegative, Positive, Span, Whole
from tolman.config.sections import JOINT_ACTIONS
from tolman.config.task_size import TaskSize
from tolman.core.schedules import Shape

NETWORK = {
    "net": {"hidden": (128, 128), "joint_actions": JOINT_ACTIONS, "dependent_branches": True}
}


@dataclass(frozen=True, kw_only=True)
class QLearningConfig(OffPolicyConfig):
    """Defaults that the Q-learning algorithms with replay share."""

    batch_size: BatchSize = 128
    lr: NonNegative = 1e-3
    lr_schedule: Shape = "linear"
    lr_final: NonNegative = 0.1
    clip_grad_norm: NonNegative = 10.0
    # Unscaled, the rare large errors at terminals fall in the flat tail of the Huber loss, and
    # Q values creep past any possible return.
    reward_norm: RewardNorm = "return"
    update_every: Count = 2
    target_every: Whole = 250

    def task_defaults(self, task: TaskSize) -> dict[str, Any]:
        """A lower rate and slower targets, as in DQN's papers, for images and for many inputs.

        Small images get a narrow encoder, and at most one update in four steps, at a higher rate.
        """
        suited: dict[str, Any] = {}
        if task.has_images or task.is_large:
            suited |= {"algo.lr": 2.5e-4, "algo.target_every": 1000}
        if task.is_large:
            suited["net.hidden"] = (256, 256)
        if task.has_images:
            suited["algo.batch_size"] = 32
        if task.has_small_images:
            update_every = max(self.update_every, 4)
            suited |= {"net.features": 128, "algo.update_every": update_every, "algo.lr": 5e-4}
        return suited


@dataclass(frozen=True, kw_only=True)
class GreedyTargetConfig(QLearningConfig):
    """Settings of DQN, and of the distributional algorithms that are built on it."""

    n_step: Span = 3
    double: bool = False
    """Let the online network choose the action that the target values (van Hasselt et al. 2016)."""
    dueling: bool = False
    """Estimate the state's value and the advantages apart (Wang et al. 2016)."""

    def task_defaults(self, task: TaskSize) -> dict[str, Any]:
        """A recurrent network gets longer sequences, and a longer burn-in.

        Its updates are twice as large and half as frequent, and its rate falls to 0.
        """
        suited = super().task_defaults(task)
        if not task.is_recurrent:
            return suited
        return suited | {
            "net.sequence": 16,
            "net.burn_in": 8,
            "algo.batch_size": 2 * suited.get("algo.batch_size", self.batch_size),
            "algo.update_every": 2 * suited.get("algo.update_every", self.update_every),
            "algo.lr_final": 0.0,
        }


@dataclass(frozen=True, kw_only=True)
class SoftQConfig(QLearningConfig):
    """Settings of the algorithms whose policy is a softmax of their Q values."""

    reward_norm: RewardNorm = "reward"
    alpha: Positive = 0.01
    """Temperature at the start of the run: the weight of entropy against reward."""
    learn_alpha: bool = True
    """Tune the temperature so that the policy's entropy stays near its target."""
    entropy_fraction: Annotated[Fraction, Needs("learn_alpha")] = 0.4
    """Target entropy, as a share of the most that the legal actions allow."""
