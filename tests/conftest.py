import os

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # tests run in parallel processes
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


# Slow cases that have a close sibling in the first tier, and so wait for `make test-full`.
SECOND_TIER = {
    "test_a_search_goes_on_to_its_total_and_counts_no_trial_as_failed[on_a_full_disk]",
    "test_saved_data_holds_every_episode_once_whenever_the_run_is_stopped[on_a_full_disk]",
    "test_on_ray[study_on_two_nodes]",
    "test_memory_is_one_flat_vector_and_hybrid_actions_keep_their_fixed_parts[sac-gru-obs1]",
    "test_a_policy_over_several_branches_exports[settings0]",
    "test_sac_keeps_its_contract_on_it[export]",
    "test_an_irregular_scene_trains_resumes_and_exports[sac]",
    "test_an_irregular_scene_trains_resumes_and_exports[masac]",
    "test_random_nested_spaces_train_and_get_only_actions_from_their_space[sac]",
    "test_it_resumes_exactly_and_compiles[mappo]",
    "test_the_world_model_fits_a_known_system[dreamerv2]",
    "test_a_compiled_run_resumes_bit_for_bit[Annealing]",
    "test_contract[dreamer-learning]",
    "test_contract[dreamerv2-learning]",
    "test_contract[qatten-learning]",
    "test_contract[gumbel-muzero-learning]",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.name in SECOND_TIER:
            item.add_marker(pytest.mark.full)


@pytest.fixture(autouse=True, scope="session")
def home_of_its_own(tmp_path_factory):
    """The key that signs runs lies in the home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
