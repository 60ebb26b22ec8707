"""Building an ONNX graph, one operator a call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import compose, helper, numpy_helper

from fastrl._version import __version__

OPSET, _IR_VERSION = 18, 8

Shape = Sequence[int | str]  # a name stands for any size


class Graph:
    """Values are known by their names. Any other operand becomes a constant: NumPy's, or int64 if a list."""

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="policy")

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        name = f"{operator}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, _type(dtype), shape))
        return name

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self("Cast", value, to=_type(dtype))

    def slice(self, value: str, axis: int, start: int, stop: int) -> str:
        return self("Slice", value, [start], [stop], [axis])

    def inline(self, graph: onnx.GraphProto, value: str) -> str:
        """What a graph of one input and one output makes of `value`."""
        graph = compose.add_prefix_graph(graph, "network.")
        self._graph.node.extend([helper.make_node("Identity", [value], [graph.input[0].name]), *graph.node])
        self._graph.initializer.extend(graph.initializer)
        return graph.output[0].name

    def model(self, value: str, name: str, dtype: DTypeLike, shape: Shape) -> onnx.ModelProto:
        """With `value` as its output."""
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, _type(dtype), shape))
        return helper.make_model(
            self._graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="fastrl",
            producer_version=__version__,
        )

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        array = np.array(value, np.int64) if isinstance(value, list) else np.asarray(value)
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name


def _type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
