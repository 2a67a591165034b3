import pytest

from tests.algorithms.contracts import CONTRACTS
from tests.checkpoint.saved_names import assert_names_are_as_recorded
from tolman.config import registry
from tolman.testing import CHECKS
from tolman.training.session import Session

# Exporting is slow, so the first tier does one of each structure.
FIRST_TIER = {("ppo", "export"), ("sac", "export"), ("rainbow", "export")}
# So is `units`. For the others, test_units.py shows that the reward's units change no weight.
FIRST_TIER |= {(name, "units") for name in ("ppo", "sac", "cql", "c51", "sql", "muzero", "qmix")}
# These go through both kinds of action, so under a name they already meet its continuous class.
CHECKS_OF_BOTH_CLASSES = ("oracle", "learning", "units")


def case(name, check):
    slow = check in ("export", "units") and (name, check) not in FIRST_TIER
    return pytest.param(name, check, marks=[pytest.mark.full] if slow else [])


def cases():
    for entry in registry.BUILT_IN:
        for check in CHECKS:
            yield case(entry.name, check)
            if entry.continuous and check not in CHECKS_OF_BOTH_CLASSES:
                yield case(entry.continuous, check)


@pytest.mark.parametrize(("name", "check"), list(cases()))
def test_contract(name, check, tmp_path, monkeypatch):
    # Diagnostics are slow, and are tested with the models.
    monkeypatch.setattr(Session, "write_diagnostics", lambda *_: None)
    CONTRACTS[name].run(check, tmp_path)
    if check == "resume":  # its runs are at hand, so they also show what this algorithm saves
        assert_names_are_as_recorded(name, tmp_path)
