"""Which of a run's arguments its settings.json cannot hold, and so cannot repeat."""

import json
from collections.abc import Mapping
from typing import Any


def unrecorded(env: Any, env_kwargs: Mapping[str, Any], **objects: object) -> dict[str, list[str]]:
    """The entry for settings.json, if one is needed. `objects` are the other arguments, which may be None."""
    names = [] if isinstance(env, str) or _is_as_registered(env) else ["env"]
    try:
        json.dumps(env_kwargs)
    except (TypeError, ValueError):
        names.append("env_kwargs")
    names += [name for name, value in objects.items() if value is not None]
    return {"unrecorded": names} if names else {}


def _is_as_registered(env: Any) -> bool:
    """Whether the environment's id alone would make it again."""
    import gymnasium as gym

    def made_by(spec: Any) -> object:
        kwargs = {name: value for name, value in spec.kwargs.items() if name != "render_mode"}
        return repr(kwargs), spec.max_episode_steps, [wrapper.name for wrapper in spec.additional_wrappers]

    spec = getattr(env, "spec", None)
    if isinstance(env, gym.vector.VectorWrapper) or getattr(spec, "id", None) not in gym.registry:
        return False
    return made_by(spec) == made_by(gym.spec(env.spec.id))
