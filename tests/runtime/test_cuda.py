import dataclasses
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import tolman
from tests.algorithms.contracts import CONTRACTS
from tests.toy_runs import algorithm_of, train, weights
from tolman.testing.team_probes import ForkTeam

ROUTING = f"{Path(__file__).parents[2] / 'examples/routing.py'}:Routing"

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
each_structure = pytest.mark.parametrize(
    ("algorithm", "env"),
    [
        ("ppo", "CartPole-v1"),
        ("dqn", "CartPole-v1"),
        ("sac", "MountainCarContinuous-v0"),
        ("crossq", "Pendulum-v1"),
        ("trpo", "Pendulum-v1"),
        ("a2c", "tolman/MoveToBeacon-v0"),
        ("qmix", ForkTeam),
        ("mappo", ForkTeam),
    ],
)


@pytest.mark.parametrize("check", ["compile", "resume"])
@pytest.mark.parametrize("name", CONTRACTS)
def test_every_algorithm_keeps_its_contract_on_the_gpu(name, check, tmp_path):
    contract = CONTRACTS[name]
    on_gpu = dataclasses.replace(contract, settings={**contract.settings, "device": "cuda"})
    on_gpu.run(check, tmp_path)


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        ("ppo", "CartPole-v1", {"net.memory": "lstm"}),
        ("ppo", "CartPole-v1", {"net.memory": "transformer"}),
        ("dqn", "CartPole-v1", {"net.memory": "transformer"}),
        ("sac", "MountainCarContinuous-v0", {"net.architecture": "simba"}),
        ("ppo", ROUTING, {}),
        ("ppo", "tolman/TensorQuadcopter-v0", {}),
        ("pqn", "tolman/TensorCartPole-v0", {}),
        ("dqn", "tolman/TensorCartPole-v0", {}),
    ],
)
def test_every_kind_of_network_is_captured_and_exports(algorithm, env, settings, capsys):
    agent = train(algorithm, env, device="cuda", compile="on", **settings)
    assert agent.updates > 0
    assert len(agent.evaluate(2).returns) == 2
    assert "eagerly" not in capsys.readouterr().err
    agent.export("policy.onnx")


@each_structure
def test_a_run_trains_on_the_gpu_and_says_so(algorithm, env, capsys):
    agent = train(algorithm, env, device="cuda", quiet=False)
    assert "device cuda" in capsys.readouterr().out.splitlines()[0]
    assert all(p.is_cuda for p in algorithm_of(agent).policy.parameters())
    assert agent.updates > 0 and weights(agent).isfinite().all()


@each_structure
def test_cuda_graphs_equal_eager_code(algorithm, env, capsys):
    runs = (train(algorithm, env, device="cuda", compile=choice) for choice in ("on", "off"))
    assert_close(*map(weights, runs), atol=1e-4, rtol=1e-4)
    assert "eagerly" not in capsys.readouterr().err


@each_structure
def test_a_run_resumes_exactly(algorithm, env):
    settings = {"device": "cuda", "compile": "on", "schedule_steps": 64}
    whole, part = (train(algorithm, env, steps=steps, **settings) for steps in (64, 37))
    assert torch.equal(weights(tolman.resume(part.run, steps=64)), weights(whole))


@each_structure
def test_a_gpu_run_loads_on_a_machine_without_one(algorithm, env, monkeypatch):
    agent = train(algorithm, env, device="cuda")
    observation, _ = agent.make_env().reset(seed=0)
    expected = agent.act(observation)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    loaded = tolman.load(agent.run)
    assert not any(p.is_cuda for p in algorithm_of(loaded).policy.parameters())
    assert_close(loaded.act(observation), expected, atol=1e-4, rtol=1e-4)
