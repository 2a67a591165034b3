"""A name for whatever Python code passes as an environment."""

from __future__ import annotations

from typing import Any

from tolman.core import references, schema
from tolman.core.errors import UsageError


def name_env(env: Any) -> tuple[str, Any]:
    """The value of `env.id`, and the environment itself if it is already built."""
    if not isinstance(env, type) and hasattr(env, "step"):
        core = getattr(env, "unwrapped", env)
        spec = getattr(core, "spec", None)
        return references.live_name(getattr(spec, "id", None) or type(core).__name__), env
    if not isinstance(env, str) and not callable(env):
        raise UsageError(
            f"An environment is a name, a class, a function or an instance, not {env!r:.80}."
        )
    return schema.read(env, schema.Reference, "env"), None
