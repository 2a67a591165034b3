"""Settings that the offline algorithms share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

from tolman.algorithms.actor_critic.settings import SoftConfig
from tolman.config.algo import OfflineConfig, Tau
from tolman.config.schema import (
    CONTINUOUS,
    DISCRETE,
    Coefficient,
    Fraction,
    Needs,
    NonNegative,
    Positive,
    Span,
    Whole,
)
from tolman.config.sections import JOINT_ACTIONS
from tolman.config.task_size import TaskSize
from tolman.core.schedules import Shape

DEFAULTS = {"steps": 20_000, "net": {"hidden": (128, 128)}}
Q_DEFAULTS = DEFAULTS | {"net.joint_actions": JOINT_ACTIONS, "net.dependent_branches": True}
MOST_UPDATES = 1_000_000
SMALL_DATA = 100_000  # rows


@dataclass(frozen=True, kw_only=True)
class BatchConfig(OfflineConfig):
    """Defaults that the offline algorithms share."""

    # Rows up to which the small, quick networks stay, on a task with neither images nor many
    # inputs. At the papers' rates, values need tens of thousands of updates to become useful.
    moderate_data: ClassVar[int] = 500_000

    lr: NonNegative = 1e-3
    lr_schedule: Shape = "cosine"
    lr_final: NonNegative = 0.1
    tau: Tau = 0.02

    def task_defaults(self, task: TaskSize) -> dict[str, Any]:
        """An update for every two rows, and past a small task the papers' sizes and rates."""
        suited: dict[str, Any] = {}
        if not self.online:
            suited["steps"] = min(max(task.recorded // 2, 20_000), MOST_UPDATES)
        most_rows = SMALL_DATA if task.is_large or task.has_images else self.moderate_data
        if task.is_tiny or task.recorded <= most_rows:
            return suited
        return suited | {"net.hidden": (256, 256), "algo.lr": 3e-4, "algo.tau": 0.005}


@dataclass(frozen=True, kw_only=True)
class BCQConfig(BatchConfig):
    """Settings of BCQ, for discrete and for continuous actions."""

    threshold: Annotated[Fraction, Needs(DISCRETE)] = 0.1
    """Discrete: least probability in the data of an allowed action, relative to the likeliest."""
    logit_cost: Annotated[NonNegative, Needs(DISCRETE)] = 0.01
    """Discrete: weight of the behaviour model's mean squared logit."""
    perturbation: Annotated[Fraction, Needs(CONTINUOUS)] = 0.05
    """Continuous: how far an action may move from the generated one; bounds count as -1 and 1."""
    samples: Annotated[Span, Needs(CONTINUOUS)] = 10
    """Continuous: generated actions among which the best is taken."""
    pessimism: Annotated[Fraction, Needs(CONTINUOUS)] = 0.75
    """Continuous: weight of the lower of the two critics in the target."""

    def task_defaults(self, task: TaskSize) -> dict[str, Any]:
        """Three-step returns for discrete actions, whose one-step values grow far too large."""
        return super().task_defaults(task) | ({"algo.n_step": 3} if task.is_discrete else {})


@dataclass(frozen=True, kw_only=True)
class CQLConfig(BatchConfig, SoftConfig):
    """Settings of CQL, for discrete and for continuous actions."""

    conservatism: Coefficient = 1.0
    """Weight of the penalty on the values of actions that the data does not hold, against half the
    squared TD error. The authors' code has the whole error, so its weight of 10 is 5 here."""
    samples: Annotated[Span, Needs(CONTINUOUS)] = 4
    """Continuous: actions drawn from each of three distributions to estimate the CQL penalty."""
    penalty_temperature: Annotated[Positive, Needs(CONTINUOUS)] = 1.0
    """Continuous: temperature of the penalty's soft maximum of Q over the actions."""
    actor_lr_scale: Annotated[Positive, Needs(CONTINUOUS)] = 1.0
    """Continuous: the actor's learning rate, as a multiple of lr."""
    cloning_updates: Annotated[Whole, Needs(CONTINUOUS)] = 0
    """Continuous: first updates in which the actor clones the data and ignores the critics."""

    def task_defaults(self, task: TaskSize) -> dict[str, Any]:
        """A penalty that suits normalised rewards.

        These leave small gaps between the values of discrete actions, which the full penalty
        outweighs, so that the policy only imitates the data. With continuous actions, the penalty
        lifts Q's peak above the data's values by about half its temperature for each component.
        The targets add that up at every step, so it must be small beside a reward.
        """
        suited = super().task_defaults(task)
        if task.is_discrete:
            return suited | {"algo.conservatism": 0.1, "algo.n_step": 3}
        if task.is_tiny:
            return suited
        return suited | {"algo.conservatism": 5.0, "algo.penalty_temperature": 0.1}
