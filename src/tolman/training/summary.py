"""What a run tells its user as it starts, and as it ends."""

from __future__ import annotations

from tolman.assembly.model import Model
from tolman.assembly.recipes import Recipe
from tolman.core.errors import shown, warn
from tolman.envs.factory import EnvFactory
from tolman.runs import folder as run_folder
from tolman.runtime import devices
from tolman.specs.inputs import plan_privileged
from tolman.training.trainer import Trainer


def headline(recipe: Recipe, model: Model, factory: EnvFactory) -> str:
    """The lines that say what is trained, where, and who sees what."""
    run = model.config.run
    env = run_folder.subject(model.config)
    place = f"{model.device.type} ({devices.device_name(model.device)})"
    threads = "1 thread" if run.threads == 1 else f"{run.threads} threads"
    details = [threads, f"compile {run.compile}", f"seed {run.seed}"]
    if recipe.preset:
        details.append(f"preset {recipe.preset}")
    lines = [f"{recipe.entry.name} on {env}, device {place}, {', '.join(details)}"]
    if model.agent_groups:
        lines += factory.describe_agents(model.agent_groups)
    if model.config.algo.joint:
        has_state = any(spec.state_space is not None for spec in model.specs.values())
        lines.append(f"Learning sees {'state()' if has_state else 'the joined observations'}")
    for role, member in model.members.items():
        hidden = plan_privileged(member.setup.spec.observations, model.config.env)
        names = ", ".join(part.leaf.name for part in hidden)
        if hidden:
            who = "Only the critic sees" if member.privileged else "No network sees"
            whose = f" of {role}" if model.agent_groups else ""
            lines.append(f"{who} what is privileged in {names}{whose}")
    return "\n".join(lines)


def conclude(trainer: Trainer) -> None:
    """Say what a finished run has done, and warn of what it has not."""
    session = trainer.session
    saver = trainer.saver
    criterion = saver.criterion
    display = trainer.display
    model = session.model
    config = trainer.config
    folder = trainer.run.folder
    seconds = session.progress.seconds
    best = ""
    if saver.best is not None and trainer.scorer.data_score is not None:
        best = f"; best {trainer.scorer.data_score.name} {saver.best.value:.6g}"
    elif saver.best is not None and not config.eval.every and session.ranks_by_rating(criterion):
        best = f"; best elo {saver.best.stage:.0f}" if session.pool else ""
    elif saver.best is not None:
        score = "evaluation" if config.eval.every else "training"
        best = f"; best {score} {criterion.describe(saver.best)}"
    display.say(
        f"Done: {model.clock.steps:,} steps, {model.updates:,} updates, {seconds:.1f} s{best}"
    )
    if config.algo.learns and not model.updates:
        display.say("Nothing was learned, since the run ended before its first round of learning.")
    if saver.best is not None and criterion.excess(saver.best):
        warn("No checkpoint has kept to constraint.limit, so `best` is the one that came nearest.")
    if not trainer.in_last_stage:
        stages = session.curriculum.stages
        warn(f"The run ended in stage {session.curriculum.index + 1} of {len(stages)}.")
    display.say(f"Saved in {shown(folder)}")
