"""Reading a user's module as the layers of a built-in network."""

import re

import numpy as np
import torch
from torch import Tensor, nn

from fastrl._core.tensors import to_numpy, to_tensor
from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Weights
from fastrl.agents._nn.torch.modules import MLP, make_module
from fastrl.agents._nn.torch.normalization import without_normalization
from fastrl.agents._nn.torch.user_module import UserModule, as_module
from fastrl.agents._nn.torch.weights import copy_of

_HARMLESS = (nn.Dropout, nn.Flatten, nn.Identity, nn.Module, nn.ModuleDict, nn.ModuleList, nn.Sequential)
_ACTOR = re.compile(r"actor|policy|scores|(?<![a-z])pi(?![a-z])")
_CRITIC = re.compile(r"critic|value(?!s)|baseline|(?<![a-z])vf?(?![a-z])")
_TOLERANCE = 0.02  # of the largest output; bfloat16 keeps two or three digits


class ModuleLayers:
    """A module's layers: the actor's, the critic's, then convolutions, each in the order of declaration.

    Attributes:
        weights: Under the names of the architecture.
        activations: Those that the module holds as modules.
    """

    def __init__(self, name: str, module: nn.Module, architecture: Architecture) -> None:
        self._name, self._architecture = name, architecture
        statistics, module = without_normalization(copy_of(as_module(name, module)))
        module.eval()
        self._obs = np.random.default_rng(0).standard_normal((16, *architecture.input_shape), np.float32)
        self._output = self._actor_output(module)  # first, since hooks such as weight_norm's set the weights
        self.activations: set[str] = set()
        layers = []
        for path, part in module.named_modules():
            if isinstance(part, nn.Linear | nn.Conv2d):
                role = len(_CRITIC.findall(path.lower())) - len(_ACTOR.findall(path.lower()))
                layers.append((role if architecture.critic else 0, part))
            elif isinstance(part, MLP):
                self.activations.add(part.activation)
            elif isinstance(part, nn.ReLU | nn.Tanh):
                self.activations.add("relu" if isinstance(part, nn.ReLU) else "tanh")
            elif type(part).__module__.startswith("torch.nn.modules.") and type(part) not in _HARMLESS:
                raise ValueError(
                    f"{name} must be made of linear layers and ReLU or Tanh, got {type(part).__name__}."
                )
        keys = list(architecture.shapes())
        if 2 * len(layers) != len(keys):
            raise ValueError(f"{name} must have {len(keys) // 2} layers with weights, got {len(layers)}.")
        named = len({role for role, _ in layers}) > 1
        self._order_is_known = named or isinstance(module, nn.ModuleList | nn.Sequential)

        layers.sort(key=lambda layer: (1, 0) if isinstance(layer[1], nn.Conv2d) else (0, layer[0]))
        tensors = []
        for _, layer in layers:
            weight = layer.weight
            tensors += [weight, weight.new_zeros(len(weight)) if layer.bias is None else layer.bias]
        found = dict(zip(keys, tensors, strict=True))
        if isinstance(log_std := getattr(module, "log_std", None), Tensor):
            found["log_std"] = log_std.flatten()
        self.weights: Weights = statistics | {
            key: np.array(to_numpy(name, x), np.float32, order="C") for key, x in found.items()
        }

    def check_same_function(self) -> None:
        """Refuse weights, of the right shapes, that would play otherwise in the built-in network."""
        name, architecture, theirs = self._name, self._architecture, self._output
        if theirs is None:
            actor, critic = architecture.actor, architecture.critic
            if actor and critic and actor.widths == critic.widths and not self._order_is_known:
                raise ValueError(
                    f"{name} must show which layers are the critic's, since the actor's have the same "
                    "shapes. Pass nn.ModuleList([actor, critic])."
                )
            return
        ours = UserModule(make_module(architecture, self.weights), architecture).actor_output(
            torch.from_numpy(self._obs)
        )
        forms = [ours, ours.softmax(1), ours.log_softmax(1)] if architecture.actions.discrete else [ours]
        if not any((form - theirs).abs().max() <= _TOLERANCE * form.abs().max() + 1e-6 for form in forms):
            raise ValueError(
                f"{name} must compute what its layers do in the built-in network, but its forward gives "
                f"{theirs[0].tolist()!s:.80} where they give {ours[0].tolist()!s:.80}. Check their order and "
                "the activation, or pass the module as network."
            )

    def _actor_output(self, module: nn.Module) -> Tensor | None:
        """None for a module without a forward that takes observations and returns what `network` must."""
        caller = UserModule(module, self._architecture)
        try:
            output = caller.raw_output(to_tensor(self._obs, caller.device))
        except Exception:
            return None
        if isinstance(output, list | tuple) and output:
            output = output[0]
        if isinstance(output, Tensor) and output.shape == (len(self._obs), self._architecture.actions.size):
            return output.float().cpu()
        return None
