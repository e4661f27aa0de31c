"""Rewrites a network's graph: batch norm folded, and each convolution joined to what follows it."""

import operator
import threading
from collections.abc import Callable
from typing import Any

from torch import fx, nn
from torch.nn.utils import fuse_conv_bn_weights

from fastmargin.engines.layers import FusedConv, ReluMaxPool

_NO_OPS = (nn.Identity, nn.Dropout, nn.Dropout2d)
trace_lock = threading.Lock()


class FusionError(Exception):
    """The network must run as it is. The message says why."""


def fuse(module: nn.Module, conv_type: type[FusedConv]) -> fx.GraphModule:
    """The same function of an evaluation-mode module, with which it shares its unfused layers."""
    try:
        with trace_lock:
            graph = _Tracer().trace(module)
    except Exception as error:  # the network's own code runs on proxies, and may raise anything
        raise FusionError(f"it cannot be traced ({error})") from error
    network = fx.GraphModule(module, graph)
    rewrite = _Rewrite(network, conv_type)
    for step in (
        rewrite.drop_no_op,
        rewrite.split_norm_act,
        rewrite.replace_conv,
        rewrite.fold_norm,
        rewrite.fuse_relu,
        rewrite.replace_pool,
    ):
        for node in list(graph.nodes):
            step(node)
    if not rewrite.joined:
        raise FusionError("it has no convolution with a batch norm or ReLU to fuse")
    rewrite.mark_spent_residuals()
    network.delete_all_unused_submodules()
    network.recompile()
    return network


def first_conv(network: fx.GraphModule) -> FusedConv | None:
    """The convolution that alone reads the input, if there is one."""
    users = list(next(iter(network.graph.nodes)).users)
    module = module_of(network, users[0]) if len(users) == 1 else None
    return module if isinstance(module, FusedConv) else None


def convs(network: fx.GraphModule) -> dict[fx.Node, FusedConv]:
    """In the order that they run."""
    layers = {node: module_of(network, node) for node in network.graph.nodes}
    return {node: layer for node, layer in layers.items() if isinstance(layer, FusedConv)}


def module_of(network: fx.GraphModule, node: Any) -> Any:
    if isinstance(node, fx.Node) and node.op == "call_module":
        return network.get_submodule(str(node.target))
    return None


class _Tracer(fx.Tracer):
    def __init__(self) -> None:
        super().__init__()
        self._thread = threading.get_ident()

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return isinstance(m, nn.BatchNorm2d) or super().is_leaf_module(m, module_qualified_name)

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        # Tracing patches nn.Module for the whole process. Other threads must not notice.
        if threading.get_ident() != self._thread:
            return forward(*args, **kwargs)
        return super().call_module(m, forward, args, kwargs)


class _Rewrite:
    def __init__(self, network: fx.GraphModule, conv_type: type[FusedConv]) -> None:
        self.network, self.graph, self.conv_type = network, network.graph, conv_type
        self.joined = False

    def drop_no_op(self, node: fx.Node) -> None:
        if isinstance(self._module(node), _NO_OPS):
            self._bypass(node)

    def split_norm_act(self, node: fx.Node) -> None:
        norm = self._module(node)
        if not type(norm).__module__.startswith("timm."):  # other networks start without timm
            return
        from timm.layers import BatchNormAct2d

        if type(norm) is not BatchNormAct2d or not norm.track_running_stats:
            return
        plain = nn.BatchNorm2d(norm.num_features, norm.eps, affine=norm.affine, device="meta")
        plain.load_state_dict(
            dict(norm.named_parameters(recurse=False)) | dict(norm.named_buffers(recurse=False)),
            assign=True,
        )
        with self.graph.inserting_before(node):
            node.args = (self.graph.call_module(self._add(f"{node.name}_norm", plain), node.args),)
        node.target = self._add(f"{node.name}_act", norm.act)
        self.drop_no_op(node)

    def replace_conv(self, node: fx.Node) -> None:
        conv = self._module(node)
        if type(conv) is nn.Conv2d and conv.padding_mode == "zeros" and type(conv.padding) is tuple:
            node.target = self._add(f"{node.name}_fused", self.conv_type(conv))

    def fold_norm(self, node: fx.Node) -> None:
        norm = self._module(node)
        if type(norm) is not nn.BatchNorm2d or not norm.track_running_stats:
            return
        if conv := self._open_conv(node.args[0]):
            terms: Any = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            conv.weight, conv.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *terms)
            self.joined = True
            self._bypass(node)

    def fuse_relu(self, node: fx.Node) -> None:
        if not isinstance(self._module(node), nn.ReLU):
            return
        source: Any = node.args[0]
        if conv := self._open_conv(source) or self._absorb_sum(source):
            conv.relu = self.joined = True
            self._bypass(node)

    def replace_pool(self, node: fx.Node) -> None:
        pool = self._module(node)
        conv = self._module(node.args[0]) if isinstance(pool, nn.MaxPool2d) else None
        if isinstance(conv, FusedConv) and conv.relu and ReluMaxPool.fits(pool, len(conv.weight)):
            node.target = self._add(f"{node.name}_fused", ReluMaxPool())

    def mark_spent_residuals(self) -> None:
        """A residual may be overwritten where only convolutions have seen it, and none will."""
        done: set[fx.Node] = set()
        for node in self.graph.nodes:
            if not isinstance(conv := self._module(node), FusedConv):
                continue
            done.add(node)
            if len(node.args) == 2:
                images, residual = node.args
                conv.residual_is_spent = residual is not images and done >= {
                    residual,
                    *residual.users,
                }

    def _absorb_sum(self, node: fx.Node) -> FusedConv | None:
        """Turns `conv(x) + residual` into `conv(x, residual)`."""
        if node.target not in (operator.add, operator.iadd) or len(node.users) > 1:
            return None
        if len(node.all_input_nodes) != 2:
            return None
        branch, residual = node.all_input_nodes
        if not (conv := self._open_conv(branch)):
            return None
        # A shortcut with no bias is one cuDNN kernel, not two.
        if (shortcut := self._open_conv(residual)) and shortcut.bias is not None:
            conv.bias = nn.Parameter(shortcut.bias + (0 if conv.bias is None else conv.bias))
            shortcut.bias = None
        node.op, node.target, node.args = branch.op, branch.target, (branch.args[0], residual)
        self.graph.erase_node(branch)
        return conv

    def _open_conv(self, node: Any) -> FusedConv | None:
        """The convolution at this node, if nothing is fused after it and one node reads it."""
        conv = self._module(node)
        if isinstance(conv, FusedConv) and not conv.relu and len(node.users) == 1:
            return conv
        return None

    def _module(self, node: Any) -> Any:
        return module_of(self.network, node)

    def _add(self, name: str, module: nn.Module) -> str:
        self.network.add_submodule(name, module.eval())
        return name

    def _bypass(self, node: fx.Node) -> None:
        node.replace_all_uses_with(node.all_input_nodes[0])
        self.graph.erase_node(node)
