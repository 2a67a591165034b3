"""The oracle check can fail: it tells an algorithm from its nearest relatives."""

import pytest

from tests.algorithms.oracles.distributional import c51
from tests.algorithms.oracles.q_learning import double_dqn, dqn
from tolman.testing import Contract


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("dqn", double_dqn),
        ("ddqn", dqn),
        ("dueling-dqn", double_dqn),
        ("rainbow", c51),
    ],
)
def test_the_oracle_of_a_relative_is_rejected(name, oracle, tmp_path):
    with pytest.raises(AssertionError, match="The q loss on discrete actions is"):
        Contract(name, oracle).run("oracle", tmp_path)
