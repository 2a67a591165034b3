"""Open a stored run: its model for use, its recipe for more training, or its config.yaml."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from tolman.assembly import held_out, recipes, weights
from tolman.assembly.model import Model, build_model
from tolman.assembly.recipes import Recipe
from tolman.assembly.resizing import enlarged
from tolman.assembly.validation import check_settings
from tolman.checkpoint import storage
from tolman.checkpoint.storage import Checkpoint
from tolman.config import merging, references, registry, schema, trust, yaml_text
from tolman.config.algo import AlgoConfig
from tolman.config.merging import Settings
from tolman.config.origin import Origin
from tolman.config.relocation import map_paths
from tolman.config.sections import IN_POLICY, Config
from tolman.core.errors import UsageError, quoted, warn
from tolman.core.files import DamagedError
from tolman.envs.naming import is_same_env, settings_for_env
from tolman.logs import truncation
from tolman.logs.writer import METRICS
from tolman.runs import folder as run_folder
from tolman.specs.spec import Spec
from tolman.tasks import located

NETWORK_CODE = ("algorithm", "extensions", "net.encoder")  # what loading alone runs
AT_LOAD = (*NETWORK_CODE, "env.", "eval.env", "eval.kwargs", "log.info", "log.info_sum")
_NOT_HELD_OUT: Settings = {"eval.env": None, "eval.kwargs": {}}


@dataclass(frozen=True)
class Loaded:
    """A checkpoint's model. `untrusted` holds the code that playing its environment would run."""

    model: Model
    saved: Checkpoint
    untrusted: dict[str, str]


def _model(saved: Checkpoint, recipe: Recipe, device: torch.device) -> Model:
    specs = {role: Spec.from_json(data) for role, data in saved.metadata["specs"].items()}
    model = build_model(recipe, specs, device)
    model.clock.set_counts(saved.metadata["steps"], saved.metadata["episodes"])
    return model


def _as_references(given: Settings) -> Settings:
    """The settings, with each class, function or relative path among them as a full reference."""
    hints: dict[str, Any] = dict.fromkeys(
        ("algorithm", "net.encoder", "env.id", "eval.env"), schema.Reference | None
    )
    hints |= dict.fromkeys(("env.wrappers", "extensions"), tuple[schema.Reference, ...])
    return given | {x: schema.read(given[x], hints[x], x) for x in given.keys() & hints.keys()}


def _has_only_moved(name: str, before: Any, after: Any) -> bool:
    """Whether a setting names the same thing as before, in another place or given again."""
    if name == "env.kwargs":
        old, new = (map_paths({name: x}, lambda path: Path(path.name)) for x in (before, after))
        return old == new
    if name in ("env.wrappers", "extensions"):
        pairs = zip(before, after, strict=False)
        return len(before) == len(after) and all(_has_only_moved("algorithm", *x) for x in pairs)
    if name == "algo.teacher":  # a run folder, or else code
        are_folders = not any(references.is_reference(str(x)) for x in (before, after))
        if are_folders:
            return Path(str(before)).name == Path(str(after)).name
        return _has_only_moved("algorithm", before, after)
    if name not in NETWORK_CODE or not all(
        x and references.is_reference(x) for x in (before, after)
    ):
        return before == after
    same_name = references.without_place(before) == references.without_place(after)
    return same_name or before.startswith(references.LIVE)


def _refuse_change(name: str, before: Any, run: Path) -> UsageError:
    return UsageError(
        f"{name} cannot change when a run resumes or loads; it was {before}. "
        f"To train on with other settings, start a new run with --init-from {quoted(run)}."
    )


def _with_env(stored: Settings, changes: Settings, live: Any = None) -> Settings:
    """The stored settings, for the environment that `changes` may name."""
    if (name := changes.get("env.id")) is None:
        return stored
    return stored | settings_for_env(stored, name, live)


def _as_asked(config: Config[AlgoConfig], given: Settings, stored: Settings) -> Config[AlgoConfig]:
    """Let the environment and the arguments given at a load override those of evaluation."""
    changes: Settings = {}
    if "env.id" in given:
        changes |= {name: x for name, x in _NOT_HELD_OUT.items() if name not in given}
        if not is_same_env(stored.get("env.id"), given["env.id"]):
            changes["curriculum.stages"] = ()
    elif "eval.env" in given and "eval.kwargs" not in given:
        changes["eval.kwargs"] = {}
    config = merging.replace(config, changes)
    asked = schema.read(given.get("env.kwargs", {}), dict[str, schema.Argument], "env.kwargs")
    if not asked:
        return config
    if held_out.is_held_out(config):
        config = merging.replace(config, {"eval.kwargs": config.eval.kwargs | asked})
    return merging.replace(config, held_out.without_curriculum(config, asked))


def load(
    run: Path, which: str | int, device: torch.device, trusted: bool, given: Settings
) -> Loaded:
    """Build a run's model with a checkpoint's weights.

    No environment is started, and no replay is read. `given` says where the run's code is now, or
    which environment it is to play.
    """
    if others := [x for x in given if x not in AT_LOAD and not x.startswith("env.")]:
        allowed = ", ".join(AT_LOAD).replace("env.,", "env.*,")
        raise UsageError(f"{min(others)} cannot be given to a stored run. These can: {allowed}.")
    given = _as_references(given)

    def use(saved: Checkpoint) -> Loaded:
        arrays = saved.weights()
        stored = saved.settings()
        unsigned = {} if trusted else saved.origin.untrusted(stored)
        unsigned = {name: x for name, x in unsigned.items() if name not in given}
        trust.refuse({name: x for name, x in unsigned.items() if name in NETWORK_CODE}, run)
        for name in given.keys() & NETWORK_CODE:
            if not _has_only_moved(name, stored[name], given[name]):
                raise _refuse_change(name, stored[name], run)
        stored = _with_env(stored, given) | {x: given[x] for x in given.keys() & NETWORK_CODE}
        recipe = recipes.stored(stored)
        config = merging.merge_like(recipe.config, [stored, given])
        for name in IN_POLICY:
            if (before := getattr(recipe.config.env, name)) != getattr(config.env, name):
                raise UsageError(f"env.{name} is built into the policy, which has it as {before}.")
        config = _as_asked(config, given, saved.settings())
        model = _model(saved, dataclasses.replace(recipe, config=config), device)
        weights.load_state_dict(model, arrays)
        return Loaded(
            enlarged(model, config.env.capacity),
            saved,
            {
                x: y
                for x, y in unsigned.items()
                if x not in (*NETWORK_CODE, *trust.SERVICES, "algo.teacher")
            },
        )

    return storage.first_valid(storage.find_checkpoints(run, which), use, warn)


def _newest(run: Path) -> Checkpoint | None:
    for _, folder in storage.list_checkpoints(run / "checkpoints", "step"):
        try:
            return Checkpoint.open(folder)
        except DamagedError:  # it is reported when the state is restored
            continue
    return None


def _refuse_restart(run: Path, file: Settings) -> None:
    """A run without a checkpoint starts again only if it never got as far as its first one."""
    if storage.list_checkpoints(run / "checkpoints", "step"):
        return
    first_score = file.get("eval.every") or max(int(file.get("steps", 0)) // 20, 1000)
    if bests := storage.list_checkpoints(run / "checkpoints", "best"):
        raise UsageError(
            f"{run} has no checkpoint to resume from, only its best weights. Nothing has been "
            f"changed. Go on from them in a new run: `tolman train --config "
            f"{quoted(run / 'config.yaml')} --init-from {quoted(bests[0][1])}`."
        )
    if truncation.last_logged_step(run / METRICS) > first_score + int(file.get("envs", 1)):
        raise UsageError(
            f"{run} has lost its checkpoints, and starting it again would empty its logs. Repeat "
            f"it in a new run: `tolman train --config {quoted(run / 'config.yaml')}`."
        )


def _origin(run: Path, saved: Checkpoint | None) -> Origin:
    if saved is not None:
        return saved.origin
    return Origin(run / "run.json", run_folder.read_description(run).get("origin", {}))


def _edits(file: Settings, saved: Checkpoint) -> Settings:
    """What the user has changed in config.yaml since a checkpoint was written."""
    written = merging.flatten(saved.metadata["config"])
    return {
        name: value
        for name, value in file.items()
        if name not in written or json.loads(json.dumps(value, default=str)) != written[name]
    }


def _stored_and_edits(run: Path, saved: Checkpoint | None) -> tuple[Settings, Settings]:
    origin = _origin(run, saved)
    file = merging.flatten(yaml_text.read_file(run / "config.yaml"))
    if saved is None:
        return origin.relocated(file), {}
    return saved.settings(), origin.relocated(_edits(file, saved))


def own_config(run: Path, given: Settings, trusted: bool, live: Any = None) -> Settings:
    """The settings in a run's own config.yaml, with which a new run repeats it."""
    saved = _newest(run)
    stored, edits = _stored_and_edits(run, saved)
    values = _with_env(stored | edits, _as_references(given), live)
    unsigned = {} if trusted else _origin(run, saved).untrusted(values)
    trust.refuse({name: x for name, x in unsigned.items() if name not in given}, run)
    return values


def recipe_to_resume(
    run: Path, given: Settings, trusted: bool, live: Any = None
) -> tuple[Recipe, Model | None]:
    """Return the run's recipe, with the changes given or made in config.yaml, and a model.

    The model is untrained and has the checkpoint's specs; it is None if there is no checkpoint.
    """
    saved = _newest(run)
    given = _as_references(given)
    stored, edits = _stored_and_edits(run, saved)
    _refuse_restart(run, stored)
    edits = _as_references(edits)
    unsigned = {} if trusted else _origin(run, saved).untrusted(stored | edits)
    trust.refuse({name: x for name, x in unsigned.items() if name not in given}, run)
    changes = edits | given
    stored = _with_env(stored, changes, live)
    algorithm = changes.get("algorithm") or stored["algorithm"]
    if not references.is_reference(algorithm):
        algorithm = registry.find(algorithm).name
    if not _has_only_moved("algorithm", stored["algorithm"], algorithm):
        raise _refuse_change("algorithm", stored["algorithm"], run)
    extensions = changes.get("extensions", stored.get("extensions", ()))
    if not _has_only_moved("extensions", stored.get("extensions", ()), extensions):
        raise _refuse_change("extensions", stored.get("extensions", ()), run)
    recipe = recipes.stored(stored | {"algorithm": algorithm, "extensions": extensions})
    before = merging.flatten(merging.nested(recipe.config))
    as_asked = {"eval.share": 1} if "eval.every" in given else {}
    config = merging.merge_like(
        recipe.config, [before | edits, as_asked, given, {"algorithm": algorithm}]
    )
    config = merging.replace(config, {"env.kwargs": located(config.env.id, config.env.kwargs)})
    config = merging.replace(config, recipes.located_data(config))
    kept = {  # a capacity never shrinks, since the stored rows need it
        name: max(size, config.env.capacity.get(name, 0))
        for name, size in recipe.config.env.capacity.items()
    }
    config = merging.replace(config, {"env.capacity": config.env.capacity | kept})
    after = merging.flatten(merging.nested(config))
    for name in ("out", "group", "name"):
        if given.get(name):
            raise _refuse_change(name, run, run)
    changed = frozenset(name for name in after if after[name] != before[name])
    for name in sorted(changed):
        if not merging.may_change(name) and not _has_only_moved(name, before[name], after[name]):
            raise _refuse_change(name, before[name], run)
    if saved and config.run.steps < min(saved.metadata["steps"], before["steps"]):
        raise UsageError(
            f"steps is the new total, and the run has done {saved.metadata['steps']:,} already."
        )
    check_settings(config)
    trained = None
    if saved is not None:  # as it was, but with its code where that is now
        moved = {"net.encoder": config.net.encoder}
        as_trained = dataclasses.replace(recipe, config=merging.replace(recipe.config, moved))
        trained = _model(saved, as_trained, torch.device("cpu"))
    return dataclasses.replace(recipe, config=config, changed=changed), trained
