"""One behaviour's trainer settings as Tolman's. A key that is absent has ML-Agents' default."""

from __future__ import annotations

from typing import Annotated, Literal

from tolman.config.merging import Settings
from tolman.config.mlagents.section import Section
from tolman.config.schema import Count, Fraction, NonNegative, Positive, Range, Whole, Width
from tolman.core.errors import UsageError

Schedule = Literal["linear", "constant"]
Layers = Annotated[int, Range(0, 64)]
Encoder = Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"]
ENCODERS = {"nature_cnn": "nature", "resnet": "residual", "match3": "small"}
# Where the linear schedules end.
LAST_BETA = 1e-5
LAST_EPSILON = 0.1
FIRST_STD = 1 / 3  # a standard deviation of 1, on actions that are then divided by 3


def learning_settings(trainer: Section) -> Settings:
    """The settings that a behaviour can have for itself: its algorithm, networks and signals."""
    algorithm = trainer.get("trainer_type", Literal["ppo", "sac", "poca"], "ppo")
    given = trainer.part("hyperparameters")
    schedule = given.get("learning_rate_schedule", Schedule, None)
    schedule = schedule or ("constant" if algorithm == "sac" else "linear")
    trainer.leave_out("time_horizon")
    trainer.leave_out("threaded", False)
    trainer.leave_out("init_path")
    return {
        "algorithm": algorithm,
        "algo.lr": given.get("learning_rate", NonNegative, 3e-4),
        "algo.lr_schedule": schedule,
        "algo.lr_final": 0.0,
        "algo.normalize_reward": False,
        **(_off_policy(given) if algorithm == "sac" else _on_policy(given, algorithm, schedule)),
        **_network(trainer.part("network_settings")),
        **_signals(trainer),
        **(
            _cloning(trainer.part("behavioral_cloning"))
            if trainer.has("behavioral_cloning")
            else {}
        ),
    }


def _on_policy(given: Section, algorithm: str, schedule: str) -> Settings:
    beta = given.get("beta", NonNegative, 5e-3)
    epsilon = given.get("epsilon", Positive, 0.2)
    finals = {}
    if given.get("beta_schedule", Schedule, schedule) == "linear" and beta:
        finals["entropy_coef"] = LAST_BETA / beta
    if given.get("epsilon_schedule", Schedule, schedule) == "linear":
        finals["clip"] = LAST_EPSILON / epsilon
    settings = {
        "algo.batch_size": given.get("batch_size", Count, 1024),
        "algo.round_steps": given.get("buffer_size", Count, 10_240),
        "algo.rollout": None,
        "algo.epochs": given.get("num_epoch", Count, 3),
        "algo.gae_lambda": given.get("lambd", Fraction, 0.95),
        "algo.entropy_coef": beta,
        "algo.clip": epsilon,
        "algo.init_std": FIRST_STD,
        "schedule.final": finals,
    }
    if algorithm == "ppo":
        given.leave_out("shared_critic", False)
        settings["algo.adaptive_lr"] = False
    return settings


def _off_policy(given: Section) -> Settings:
    steps = given.get("steps_per_update", Annotated[float, Range(1e-3)], 1.0)
    given.leave_out("reward_signal_steps_per_update", steps)
    given.leave_out("save_replay_buffer", True)
    return {
        "algo.batch_size": given.get("batch_size", Count, 128),
        "replay.capacity": given.get("buffer_size", Count, 50_000),
        "replay.warmup": given.get("buffer_init_steps", Whole, 0),
        "algo.tau": given.get("tau", Positive, 0.005),
        "algo.alpha": given.get("init_entcoef", Positive, 1.0),
        "algo.update_every": max(round(steps), 1),
        "algo.updates_per_round": max(round(1 / steps), 1),
    }


def _hidden(given: Section, units: int = 128) -> tuple[int, ...]:
    return (given.get("hidden_units", Width, units),) * given.get("num_layers", Layers, 2)


def _network(given: Section) -> Settings:
    encoder = given.get("vis_encode_type", Encoder, "simple")
    given.leave_out("vis_encode_type", "simple", *ENCODERS)
    given.leave_out("deterministic", False)
    settings = {
        "net.hidden": _hidden(given),
        "net.activation": "swish",
        "net.cnn": ENCODERS.get(encoder, "auto"),
        "net.goals": given.get("goal_conditioning_type", Literal["hyper", "none"], "hyper"),
        "algo.normalize_obs": given.get("normalize", bool, False),
    }
    if not given.has("memory"):
        return settings
    memory = given.part("memory")
    return settings | {
        "net.memory": "lstm",
        "net.memory_size": max(memory.get("memory_size", Width, 128) // 2, 1),  # and its cell
        "net.sequence": memory.get("sequence_length", Count, 64),
    }


def _signals(trainer: Section) -> Settings:
    signals = trainer.part("reward_signals")
    extrinsic = signals.part("extrinsic")
    gamma = extrinsic.get("gamma", Fraction, 0.99)
    is_paid = not signals.values or "extrinsic" in signals.values
    strength = extrinsic.get("strength", NonNegative, 1.0) * is_paid
    extrinsic.has("network_settings")  # which ML-Agents accepts here and does not use
    if not strength and "gail" not in signals.values:
        raise UsageError(f"{signals.name}: Tolman needs an extrinsic or a gail signal.")
    settings: Settings = {"algo.gamma": gamma, "algo.reward_scale": strength or 1.0}
    for name in ("curiosity", "rnd", "gail"):
        signal = signals.part(name)
        if name not in signals.values:
            continue
        if not strength and name == "gail":
            settings["algo.gamma"] = signal.get("gamma", Fraction, 0.99)
        signal.leave_out("gamma", settings["algo.gamma"])
        weight = signal.get("strength", NonNegative, 1.0)
        rate = signal.get("learning_rate", NonNegative, 1e-4 if name == "rnd" else 3e-4)
        if name == "gail":
            settings |= _gail(signal) | {"gail.task_weight": float(bool(strength))}
        else:
            signal.leave_out("network_settings")
            signal.leave_out("encoding_size")
        if name == "curiosity":
            settings |= {"explore.curiosity": weight, "explore.curiosity_lr": rate}
        else:
            settings |= {f"{name}.weight": weight, f"{name}.lr": rate}
    return settings


def _gail(given: Section) -> Settings:
    network = given.part("network_settings")
    network.leave_out("vis_encode_type", "simple")
    network.leave_out("goal_conditioning_type", "hyper", "none")
    for key in ("normalize", "memory", "deterministic"):
        network.leave_out(key, False)
    given.leave_out("use_vail", False)
    return {
        "gail.dataset": given.require("demo_path", str),
        "gail.actions": given.get("use_actions", bool, False),
        "gail.hidden": _hidden(network, given.get("encoding_size", Width, 128)),
    }


def _cloning(given: Section) -> Settings:
    given.leave_out("batch_size")
    given.leave_out("num_epoch")
    given.leave_out("samples_per_update", 0)
    return {
        "cloning.dataset": given.require("demo_path", str),
        "cloning.weight": given.get("strength", Positive, 1.0),
        "cloning.steps": given.get("steps", Whole, 0),
    }


def max_steps(trainer: Section) -> int:
    """The steps that a behaviour adds to the run."""
    return trainer.get("max_steps", Count, 500_000)


def run_settings(trainer: Section, steps: int) -> dict[str, Settings]:
    """By their keys, the settings of a behaviour that hold for a whole run of `steps` in Tolman."""
    keep = trainer.get("keep_checkpoints", Whole, 5)
    interval = trainer.get("checkpoint_interval", Whole, 500_000)
    is_even = trainer.get("even_checkpoints", bool, False)
    settings: dict[str, Settings] = {
        "summary_freq": {"log.every": trainer.get("summary_freq", Count, 50_000)},
        "checkpoint_interval": {"checkpoint.every_steps": interval},
        "even_checkpoints": {"checkpoint.every_steps": steps // max(keep, 1)} if is_even else {},
        "keep_checkpoints": {"checkpoint.keep": keep},
        "self_play": {},
    }
    if trainer.has("self_play"):
        given = trainer.part("self_play")
        given.leave_out("team_change")
        given.leave_out("initial_elo", 1200)
        settings["self_play"] = {
            "explore.pool": given.get("window", Count, 10),
            "explore.pool_every": given.get("save_steps", Count, 20_000),
            "explore.pool_swap": given.get("swap_steps", Count, 2000),
            "explore.pool_share": 1 - given.get("play_against_latest_model_ratio", Fraction, 0.5),
        }
    return settings
