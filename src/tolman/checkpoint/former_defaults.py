"""The defaults of format 1 that have changed since."""

from __future__ import annotations

from tolman.checkpoint.migrate_settings import added_settings
from tolman.config.algo import AlgoConfig
from tolman.config.merging import Settings

_RAW_REWARDS = (
    "pg cem sac sac-v tac tqc crossq dpg ddpg td3 sql maxsqn qrdqn iqn fqf bcq cql brac td3-bc "
    "muzero gumbel-muzero muesli mve steve mbpo planet dreamer dreamerv2 dreamerv3 hiro"
)
_ONE_STEP = "dqn ddqn dueling-dqn averaged-dqn bootstrapped-dqn c51 qrdqn iqn fqf independent-q"
# By the algorithms that had them.
FORMER_DEFAULTS: dict[str, Settings] = {
    _RAW_REWARDS: {"algo.normalize_reward": False},
    _ONE_STEP: {"algo.n_step": 1},
    "pqn": {"algo.lr_final": 0.1},
    "bcq": {"algo.n_step": 3},
    "cql": {"algo.conservatism": 1.0, "algo.n_step": 1},
    "sql maxsqn": {"algo.alpha": 0.1},
    "dreamer": {"algo.lr_schedule": "constant", "algo.lr_final": 0.0},
    "muesli": {"algo.value_coef": 0.25},
    "vdn qmix qatten qplex": {"algo.n_step": 1, "net.layer_norm": False},
    "crossq": {"algo.alpha": 0.2},
}


def as_in_format_1(settings: Settings, given: frozenset[str], config: AlgoConfig) -> Settings:
    """The settings that a program which sets those in `given` had under format 1's defaults.

    A setting that format 1 lacks is there only if it is given. `config` is their `algo` section.
    """
    algorithm = settings["algorithm"]
    former: Settings = {}
    for names, defaults in FORMER_DEFAULTS.items():
        if algorithm in names.split():
            former |= defaults
    users_classes = [x for x in type(config).__mro__ if not x.__module__.startswith("tolman.")]
    if type(config).__module__ == AlgoConfig.__module__ or type(config) in users_classes:
        for name in ("normalize_obs", "normalize_reward"):  # the base classes had them off
            if not any(name in vars(kind) for kind in users_classes):
                former[f"algo.{name}"] = False
    added = {*added_settings(algorithm), "algo.round_steps"}  # which a user's own class has too
    return {
        name: value if name in given else former.get(name, value)
        for name, value in settings.items()
        if name in given or name not in added
    }
