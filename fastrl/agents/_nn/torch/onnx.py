"""A user's own module as an ONNX graph, by torch's exporter."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from fastrl._util.extras import require
from fastrl.agents._nn.architecture import Architecture


class _Actor(nn.Module):
    """From float32 observations to the float32 output that a policy acts on."""

    def __init__(self, module: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.module = getattr(module, "_orig_mod", module)  # without torch.compile
        self.paired, self.outputs = architecture.head.has_critic, architecture.outputs

    def forward(self, obs: Tensor) -> Tensor:
        output = self.module(obs)
        return (output[0] if self.paired else output).reshape(-1, self.outputs)


def actor_graph(module: nn.Module, architecture: Architecture, opset: int) -> Any:
    """`module` is in evaluation mode, and this call's to change."""
    require("onnxscript", extra="onnx", purpose="Exporting your own module")
    actor = _Actor(module, architecture).to("cpu", torch.float32).eval()
    example = torch.zeros(2, *architecture.input_shape, dtype=torch.float32, device="cpu")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # of torch's, about its own code
            program: Any = torch.onnx.export(
                actor,
                (example,),
                dynamo=True,
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                opset_version=opset,
                verbose=False,
            )
    except Exception as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ValueError(f"torch.onnx.export cannot export the policy's module: {reason:.300}") from error
    return program.model_proto.graph
