import pytest

from tests.algorithms.contracts import CONTRACTS
from tolman.core import registry
from tolman.testing import CHECKS, QUICK

# Compiling and exporting are slow, so the first tier does one of each structure.
FIRST_TIER = {("sac", "compile"), ("ppo", "export"), ("sac", "export"), ("rainbow", "export")}


def cases():
    for name in (x for entry in registry.BUILT_IN for x in (entry.name, entry.continuous) if x):
        for check in CHECKS:
            first = check in QUICK or (name, check) in FIRST_TIER
            yield pytest.param(name, check, marks=[] if first else [pytest.mark.full])


@pytest.mark.parametrize(("name", "check"), list(cases()))
def test_contract(name, check, tmp_path):
    CONTRACTS[name].run(check, tmp_path)
