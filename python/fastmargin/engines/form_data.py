"""A network's form as JSON and arrays, and back. It needs no pickle, and none of its source."""

import dataclasses
import operator
from collections.abc import Mapping
from typing import Any, cast

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, fx, nn

from fastmargin.engines import layers, quantized_layers
from fastmargin.engines.rewriting import Form

# Every class, function and type that may be named.
_NAMED: dict[str, Any] = {
    f"{home.__name__}.{name}": value
    for home in (nn, nn.functional, operator, layers, quantized_layers)
    for name, value in vars(home).items()
    if callable(value)
} | {
    value.__name__ if callable(value) else str(value): value
    for value in (
        *(Form, getattr, slice, tuple),
        *(torch.cat, torch.flatten, torch.index_select, torch.mean, torch.relu, torch.sigmoid),
        *(torch.int8, torch.uint8),
    )
}
_NAME_OF = {id(value): name for name, value in _NAMED.items()}


class UnwritableError(Exception):
    """The form holds something that has no spelling here."""


def to_arrays(form: Form) -> dict[str, NDArray[Any]]:
    """They share the form's memory."""
    arrays: dict[str, NDArray[Any]] = {}
    blank = vars(nn.Module())

    def spell(value: Any) -> Any:
        """A plain value as it is, and any other as a list that starts with its kind."""
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float):
            return ["float", value.hex()]
        if id(value) in _NAME_OF:
            return ["named", _NAME_OF[id(value)]]
        if isinstance(value, Tensor):
            arrays[name := str(len(arrays))] = value.detach().numpy()
            return ["parameter" if isinstance(value, nn.Parameter) else "tensor", name]
        if isinstance(value, fx.Node):
            return ["node", value.name]
        if isinstance(value, fx.GraphModule):
            nodes = list(value.graph.nodes)
            used = {n.target for n in nodes if n.op in ("call_module", "get_attr")}
            parts = {target: operator.attrgetter(target)(value) for target in used}
            steps = [(n.name, n.op, n.target, n.args, n.kwargs) for n in nodes]
            return ["graph", spell(parts), spell(steps)]
        if isinstance(value, nn.Module):
            own = {k: v for k, v in vars(value).items() if k not in blank or v != blank[k]}
            return ["layer", spell(type(value)), spell(own)]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
            return ["made", spell(type(value)), spell(fields)]
        if isinstance(value, slice):
            return ["made", spell(slice), spell([value.start, value.stop, value.step])]
        if isinstance(value, tuple | list):
            return ["tuple" if isinstance(value, tuple) else "list", *map(spell, value)]
        if isinstance(value, dict):
            return ["dict", *map(spell, value.items())]
        raise UnwritableError(repr(value))

    text = msgspec.json.encode(spell(form))
    return arrays | {"form": np.frombuffer(text, np.uint8)}


def of_arrays(arrays: Mapping[str, NDArray[Any]]) -> Form:
    nodes: dict[str, fx.Node] = {}

    def read(value: Any) -> Any:
        match value:
            case ["float", digits]:
                return float.fromhex(digits)
            case ["named", name]:
                return _NAMED[name]
            case ["tensor", name]:
                return torch.from_numpy(arrays[name])
            case ["parameter", name]:
                return nn.Parameter(torch.from_numpy(arrays[name]), requires_grad=False)
            case ["node", name]:
                return nodes[name]
            case ["graph", parts, [_, *steps]]:
                graph = fx.Graph()
                for step in steps:  # each refers to those before it
                    name, op, target, args, kwargs = read(step)
                    nodes[name] = graph.create_node(op, target, args, kwargs, name)
                return fx.GraphModule(read(parts), graph)
            case ["layer", kind, own]:
                layer = object.__new__(read(kind))
                nn.Module.__init__(layer)
                vars(layer).update(read(own))
                return layer
            case ["made", kind, fields]:
                return read(kind)(*read(fields))
            case [kind, *items]:
                return {"tuple": tuple, "list": list, "dict": dict}[kind](map(read, items))
        return value

    return cast(Form, read(msgspec.json.decode(arrays["form"].data)))
