"""Migrations for the pickles of version 0.1.0, which name modules that are gone."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from fastrl.agents._algorithms.dqn.settings import DQNSettings
from fastrl.agents._algorithms.policy_gradient.settings import A2CSettings, PPOSettings
from fastrl.agents._nn.architecture import Head
from fastrl.agents._nn.images import Image
from fastrl.agents._nn.policy import Policy


class _Record:
    """An object of a class that is gone, as its bare attributes."""

    scores = None  # a policy kept this bound method

    def __init__(self, *arguments: object) -> None:
        pass


class _Policy:
    def __setstate__(self, state: dict[str, Any]) -> None:
        old = state["_architecture"]
        description = vars(old) | {"observations": old.observations.parts, "actions": old.actions.layout}
        self.__class__ = Policy  # type: ignore[assignment]
        self.__setstate__((1, description, state["_weights"], getattr(state["_scores"], "module", None)))  # type: ignore[arg-type]


class _Module:
    """What `Policy.to_module` gave."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        modules = import_module("fastrl.agents._nn.torch.modules")

        def layers(part: Any) -> list[Any]:
            return [x[name].numpy(force=True) for x in part._modules.values() for name in ("weight", "bias")]

        *mlps, images = state["_modules"].values()
        head = Head(state["_head"])
        module = (modules.ActorCriticNetwork if head.has_critic else modules.QNetwork)(
            head,
            [modules.MLP(layers(mlp), mlp.activation.__name__) for mlp in mlps],
            [modules.ImageEncoder(layers(image), image._image) for image in images],
            state["_others"],
            state["_frames"],
            state["_per_candidate"],
        )
        self.__class__ = type(module)
        vars(self).update(vars(module.train(state["training"])), _buffers=state["_buffers"])


_MODULES: dict[str, dict[str, type]] = {
    "fastrl.agents._settings": {kind.__name__: kind for kind in (DQNSettings, PPOSettings, A2CSettings)},
    "fastrl.agents._policy": {"Policy": _Policy},
    "fastrl.agents._architecture": {"Architecture": _Record},
    "fastrl.agents._spaces": {"Observations": _Record, "Actions": _Record},
    "fastrl.agents._images": {"Image": Image},
    "fastrl.agents._numpy_network": {"NumpyNetwork": _Record},
    "fastrl.agents._torch": {},
    "fastrl.agents._torch.networks": {
        "BuiltIn": _Module,
        **dict.fromkeys(("Stack", "Convolutions", "ModuleScores"), _Record),
    },
    "fastrl._core.learner.kernels": {"Perceptron": _Record},
}

for _name, _classes in _MODULES.items():
    sys.modules[_name] = ModuleType(_name)
    vars(sys.modules[_name]).update(_classes)
