"""Sizes and rates follow the task, unless something has set them."""

from pathlib import Path

import pytest
import torch
from gymnasium import spaces

from tolman.algorithms import SAC
from tolman.assembly import recipes
from tolman.assembly.model import build_model
from tolman.assembly.scaled_defaults import scale_to_run
from tolman.assembly.task_defaults import fit_to_task
from tolman.assembly.unused_settings import refuse_unused
from tolman.config import merging, registry, schema, yaml_text
from tolman.specs.spec import AGENT, Spec

ACTION = spaces.Box(-1, 1, (1,))
PAPERS = sorted((Path(__file__).parents[2] / "configs" / "paper").glob("*.yaml"))
ON_ATARI = [
    x.name
    for x in registry.BUILT_IN
    if "discrete" in x.actions and "images" in x.inputs and x.family != "multi-agent"
]


def fitted(algorithm, inputs, recorded=0, action=ACTION, **given):
    named = {"algorithm": schema.read(algorithm, schema.Reference, "algorithm")}
    recipe = recipes.gather(
        {}, {"env.id": "MountainCarContinuous-v0", "preset": False} | named | given
    )
    observation = inputs if isinstance(inputs, spaces.Box) else spaces.Box(-1, 1, (inputs,))
    specs = {AGENT: Spec(observation, action)}
    return fit_to_task(recipe, specs, recorded).config


class WideSAC(SAC):
    defaults = {"net": {"hidden": (400, 300)}}


def test_networks_and_rates_follow_the_number_of_inputs():
    assert fitted("sac", 3).net.hidden == (128, 128)
    assert (fitted("sac", 17).net.hidden, fitted("sac", 17).algo.lr) == ((256, 256), 1e-3)
    assert fitted("sac", 376).algo.lr == 3e-4


def test_what_the_user_a_preset_or_a_subclass_has_set_stays():
    assert fitted("sac", 3, **{"net.hidden": (256, 256)}).net.hidden == (256, 256)
    assert fitted("sac", 3, preset=True).net.hidden == (64, 64)
    assert fitted(WideSAC, 3).net.hidden == (400, 300)


def test_an_offline_run_grows_with_its_data(tmp_path):
    data = {"dataset": str(tmp_path)}
    small = fitted("td3-bc", 17, 10_000, **data)
    large = fitted("td3-bc", 17, 1_000_000, **data)
    assert (small.run.steps, small.net.hidden) == (20_000, (128, 128))
    assert (large.run.steps, large.net.hidden, large.algo.tau) == (500_000, (256, 256), 0.005)


@pytest.mark.parametrize(
    ("algorithm", "inputs", "width"), [("td3-bc", 17, 128), ("td3-bc", 376, 256), ("bc", 17, 256)]
)
def test_values_of_a_simple_task_keep_small_networks_on_moderate_data(
    tmp_path, algorithm, inputs, width
):
    config = fitted(algorithm, inputs, 300_000, dataset=str(tmp_path))
    assert config.net.hidden == (width, width)


@pytest.mark.parametrize("name", ["awr", "implicit-q"])
def test_advantages_have_a_floor_in_continuous_control_past_a_tiny_task(tmp_path, name):
    def floor(inputs, **given):
        return fitted(name, inputs, dataset=str(tmp_path), **given).algo.advantage_floor

    assert floor(17) == 0.3
    assert floor(3) == 0
    assert floor(17, action=spaces.Discrete(4)) == 0
    assert floor(17, **{"algo.normalize_advantage": False}) == 0


def test_returns_are_longer_only_where_that_is_safe_and_needed(tmp_path):
    choice = spaces.Discrete(2)
    data = {"dataset": str(tmp_path)}
    assert fitted("bcq", 3, action=choice, **data).algo.n_step == 3
    assert fitted("bcq", 3, **data).algo.n_step == 1
    assert fitted("qmix", 3, action=choice).algo.n_step == 1
    assert fitted("qmix", 18, action=choice).algo.n_step == 5
    assert fitted("qmix", 18, action=choice, **{"algo.td_lambda": 0.6}).algo.n_step == 1
    assert fitted("qplex", 3, action=choice).algo.n_step == 1
    assert fitted("qplex", 18, action=choice).algo.n_step == 5


def test_cql_has_a_lighter_penalty_and_longer_returns_only_for_discrete_actions(tmp_path):
    discrete = fitted("cql", 3, action=spaces.Discrete(2), dataset=str(tmp_path)).algo
    continuous = fitted("cql", 3, dataset=str(tmp_path)).algo
    assert (discrete.conservatism, discrete.n_step) == (0.1, 3)
    assert (continuous.conservatism, continuous.n_step) == (1, 1)


@pytest.mark.parametrize(("inputs", "expected"), [(3, (1, 1)), (17, (5, 0.1))])
def test_cql_has_a_heavier_and_sharper_penalty_past_a_tiny_task(tmp_path, inputs, expected):
    algo = fitted("cql", inputs, dataset=str(tmp_path)).algo
    assert (algo.conservatism, algo.penalty_temperature) == expected


@pytest.mark.parametrize("name", ["qmix", "qplex"])
def test_the_mixtures_that_can_diverge_are_normalised(name):
    config = fitted(name, 18, action=spaces.Discrete(2))
    assert config.algo.mixer_norm and config.net.layer_norm


@pytest.mark.parametrize(("memory", "sequence"), [("none", 8), ("gru", 16), ("lstm", 16)])
def test_recurrent_dqn_trains_on_longer_sequences_and_as_many_rows(memory, sequence):
    config = fitted("dqn", 3, action=spaces.Discrete(2), **{"net.memory": memory})
    assert config.net.sequence == sequence
    assert config.algo.batch_size / config.algo.update_every == 64


@pytest.mark.parametrize(
    ("algorithm", "shape", "expected"),
    [
        ("dqn", (10, 10, 4), (128, 4, 5e-4)),
        ("rainbow", (64, 64, 3), (256, 2, 2.5e-4)),
        ("vdn", (10, 10, 4), (128, 16, 5e-4)),
    ],
)
def test_q_learning_from_small_images_is_lighter(algorithm, shape, expected):
    config = fitted(algorithm, spaces.Box(0, 255, shape, "uint8"), action=spaces.Discrete(3))
    assert (config.net.features, config.algo.update_every, config.algo.lr) == expected


def test_recurrent_dqn_doubles_the_batch_and_the_period_of_small_images():
    grid = spaces.Box(0, 255, (10, 10, 4), "uint8")
    algo = fitted("dqn", grid, action=spaces.Discrete(3), **{"net.memory": "gru"}).algo
    assert (algo.batch_size, algo.update_every) == (64, 8)


def build(recipe, spec):
    recipe = fit_to_task(recipe, {AGENT: spec}, 0)
    sized = recipes.Recipe(
        scale_to_run(recipe.config, recipe.config.run.envs), recipe.entry, recipe.algorithm
    )
    model = build_model(sized, {AGENT: spec}, torch.device("cpu"))
    refuse_unused(recipe, model)
    return model.config


def needs(algorithm):
    return recipes.find_algorithm(algorithm)[1].Config


def on_atari(algorithm):
    given = {"algorithm": algorithm, "env.id": "ALE/Pong-v5"}
    if needs(algorithm).needs_dataset:
        given["algo.online"] = True
    if needs(algorithm).needs_teacher:
        given["algo.teacher"] = "runs/teacher"
    return recipes.gather({}, given)


@pytest.mark.parametrize("algorithm", ON_ATARI)
def test_every_algorithm_can_be_built_for_atari(algorithm):
    screen = Spec(spaces.Box(0, 255, (84, 84), "uint8"), spaces.Discrete(6))
    config = build(on_atari(algorithm), screen)
    assert (config.env.stack, config.env.resize, config.algo.reward_clip) == (4, (84, 84), 1)


def test_on_atari_each_algorithm_keeps_learning_settings_of_its_own():
    ppo, a2c, dreamer, tqc = (on_atari(x).config for x in ("ppo", "a2c", "dreamerv3", "tqc"))
    assert (ppo.algo.entropy_coef, ppo.algo.clip) == (0.01, 0.1)
    assert (a2c.algo.epochs, a2c.algo.rollout) == (1, 5)
    assert dreamer.algo.batch_size // dreamer.net.sequence == 16
    assert (tqc.algo.target_every, dreamer.algo.target_every) == (0, 0)


@pytest.mark.parametrize("path", PAPERS, ids=lambda path: path.stem)
def test_a_papers_config_is_valid(path, tmp_path):
    file = merging.flatten(yaml_text.read_file(path))
    offline = needs(file["algorithm"]).needs_dataset
    given = {"env.id": "Pendulum-v1"} | ({"dataset": str(tmp_path)} if offline else {})
    assert recipes.gather(file, given).changed
