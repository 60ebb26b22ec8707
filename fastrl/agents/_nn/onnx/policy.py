"""The steps of `Policy.act` as ONNX operators: encode the observation, run the network, decode the action."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import onnx

from fastrl.agents._nn.architecture import Architecture
from fastrl.agents._nn.arrays import Weights
from fastrl.agents._nn.encoding import ActionDecoder
from fastrl.agents._nn.mlp import MLPSpec, pairs
from fastrl.agents._nn.normalization import make_normalizer
from fastrl.agents._nn.onnx.graph import OPSET, Graph

if TYPE_CHECKING:
    from torch import nn

_BATCH, _CANDIDATES = "batch", "candidates"


def to_onnx(architecture: Architecture, weights: Weights, module: nn.Module | None) -> onnx.ModelProto:
    """`module` is the user's, if the network is not built in."""
    graph, actions = Graph(), architecture.actions
    x = _inputs(graph, architecture)
    if (normalizer := make_normalizer(architecture, weights)) is not None:
        x = graph("Mul", graph("Sub", graph.cast(x, np.float64), normalizer.mean), normalizer.scale)
        limit = normalizer.limit.astype(np.float32)
        x = graph("Min", graph("Max", graph.cast(x, np.float32), -limit), limit)
    if architecture.actor is not None:
        x = _mlp(graph, architecture.actor, weights, _features(graph, architecture, weights, x))
    elif module is not None:
        from fastrl.agents._nn.torch.onnx import actor_graph
        from fastrl.agents._nn.torch.weights import copy_of

        x = graph("Reshape", x, [0, *architecture.input_shape])
        x = graph.inline(actor_graph(copy_of(module), architecture, OPSET), x)
    # This leaves out a dueling head's value, and a squashed Gaussian's standard deviations.
    x = graph("Squeeze", x, [2]) if architecture.per_candidate else graph.slice(x, 1, 0, actions.size)
    if actions.discrete:
        x = _best(graph, architecture, x)
    else:
        x = _into_box(graph, actions, graph("Tanh", x) if architecture.head.squashes else x)
    space = actions.space
    return graph.model(graph.cast(x, space.dtype), "action", space.dtype, [_BATCH, *space.shape])


def _inputs(graph: Graph, architecture: Architecture) -> str:
    """Encoded observations in float32: (B, frames, columns), or (B, A, F) for candidates."""
    encoder, frames = architecture.observations, architecture.frame_stack
    lead = [_BATCH] if frames == 1 else [_BATCH, frames]
    blocks, names = [], set()
    for path, leaf in encoder.leaves:
        if (name := ".".join(["obs", *map(str, path)])) in names:
            raise ValueError(
                f"The observation's parts must have names of their own, got two called {name!r}."
            )
        names.add(name)
        dtype = np.int64 if leaf.bounds is not None else np.uint8 if leaf.dtype == np.uint8 else np.float32
        if architecture.per_candidate:
            return graph.cast(graph.input(name, dtype, [_BATCH, _CANDIDATES, leaf.shape[1]]), np.float32)
        x = graph(
            "Reshape", graph.input(name, dtype, [*lead, *leaf.shape]), [0, frames, math.prod(leaf.shape)]
        )
        if leaf.bounds is not None:  # each column is compared with the value that it stands for
            values = [np.arange(first, last + 1) for first, last in leaf.bounds.reshape(2, -1).T]
            entries = np.repeat(np.arange(len(values)), list(map(len, values)))
            x = graph("Equal", graph("Gather", x, entries, axis=2), np.concatenate(values))
        blocks.append(graph.cast(x, np.float32))
    x = graph("Concat", *blocks, axis=2)
    if encoder.blank_padding and frames > 1:  # the first real frame takes the place of the blank ones
        shown = graph("Sign", graph("ReduceMax", graph("Abs", x), [2], keepdims=0))
        sources = graph("Max", graph("ArgMax", shown, axis=1), np.arange(frames))
        x = graph("GatherND", x, graph("Unsqueeze", sources, [2]), batch_dims=1)
    return x


def _features(graph: Graph, architecture: Architecture, weights: Weights, obs: str) -> str:
    if architecture.per_candidate:
        return obs
    if not architecture.images:
        return graph("Flatten", obs)
    blocks = []
    for index, image in enumerate(architecture.images):
        x = graph.slice(obs, 2, image.columns.start, image.columns.stop)
        x = graph("Transpose", graph("Reshape", x, [0, 0, *image.shape]), perm=image.axes)
        x = graph("Mul", graph("Reshape", x, [0, *image.input_shape]), np.float32(image.scale))
        layers = pairs([weights[name] for name in image.shapes(f"images.{index}.")])
        for (weight, bias), (_, side, stride) in zip(layers, image.layers, strict=True):
            x = graph("Relu", graph("Conv", x, weight, bias, kernel_shape=[side] * 2, strides=[stride] * 2))
        blocks.append(x)
    blocks += [graph.slice(obs, 2, columns.start, columns.stop) for columns in architecture.other_columns]
    return graph("Concat", *(graph("Flatten", x) for x in blocks), axis=1)


def _mlp(graph: Graph, mlp: MLPSpec, weights: Weights, x: str) -> str:
    for index, (weight, bias) in enumerate(pairs(mlp.layers(weights))):
        if index:
            x = graph(mlp.activation.capitalize(), x)
        x = graph("Add", graph("MatMul", x, weight.T), bias)
    return x


def _best(graph: Graph, architecture: Architecture, scores: str) -> str:
    actions, mask = architecture.actions, None
    if actions.masked:
        width = _CANDIDATES if architecture.per_candidate else actions.size
        mask = graph.input("action_mask", bool, [_BATCH, width])
    if not actions.multi:
        return graph("Add", _argmax(graph, scores, mask, keepdims=0), np.int64(actions.start))
    choices = []
    for start, count in zip(actions.offsets.tolist(), actions.counts, strict=True):
        own_mask = None if mask is None else graph.slice(mask, 1, start, start + count)
        choices.append(_argmax(graph, graph.slice(scores, 1, start, start + count), own_mask, keepdims=1))
    indices = graph("Add", graph("Concat", *choices, axis=1), actions.start)
    return graph("Reshape", indices, [0, *actions.space.shape])


def _argmax(graph: Graph, scores: str, mask: str | None, *, keepdims: int) -> str:
    if mask is not None:
        allows_none = graph("Not", graph.cast(graph("ReduceMax", graph.cast(mask, np.float32), [1]), bool))
        scores = graph("Where", graph("Or", mask, allows_none), scores, np.float32(-np.inf))
    return graph("ArgMax", scores, axis=1, keepdims=keepdims)


def _into_box(graph: Graph, actions: ActionDecoder, x: str) -> str:
    dtype = np.promote_types(actions.space.dtype, np.float32)
    offset, scale, low, high = actions.limits().astype(dtype)
    x = graph("Add", graph("Mul", graph.cast(x, dtype), scale), offset)
    return graph("Reshape", graph("Min", graph("Max", x, low), high), [0, *actions.space.shape])
