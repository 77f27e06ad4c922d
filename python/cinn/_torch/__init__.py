"""`torch.compile(f, backend="cinn")`.

AOTAutograd traces the forward and backward graphs. `schedule` splits each into regions and ops for PyTorch, the
`rules_*` files and `region` write a region in the text form, and `wrapper` writes the Python that runs them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule, Node

import cinn

from .branches import compile_branches
from .contest import is_quicker
from .decompositions import decompositions
from .draws import DRAWS
from .flex import inline_flex_attention
from .losses import fuse_linear_cross_entropy
from .partition import partition
from .report import Graph, Left, Origin, recent
from .rewrites import check_one_hot_classes
from .schedule import Schedule
from .settings import Settings
from .wrapper import Wrapper

USUAL = Settings()


def _with_own_products(module: GraphModule) -> Callable[[list[Any]], Any]:
    return Wrapper(module, Schedule(module, lambda _: True), Graph("inference", [])).build()


def _takes_product(settings: Settings, node: Node) -> bool | None:
    if settings.own_products is not None:
        return settings.own_products
    if node.meta.get("is_chained"):
        return True
    return is_quicker(node, _with_own_products) if settings.tunes else None


def compile_graph(
    module: GraphModule, example_inputs: Sequence[object] = (), kind: str = "inference", settings: Settings = USUAL
) -> Callable[[list[Any]], Any]:
    """Compiles a graph of ATen ops. The result takes the inputs as one list."""
    inline_flex_attention(module)
    compile_branches(module, partial(compile_graph, kind=kind, settings=settings))
    schedule = Schedule(module, partial(_takes_product, settings), frees_inputs=kind == "backward")
    report = Graph(kind, [Left(Origin.of(node), reason) for node, reason in schedule.left])
    if settings.strict and report.left:
        raise cinn.UnsupportedError(f"strict mode refuses to leave these ops to PyTorch:{report.list_left()}")
    run = Wrapper(module, schedule, report, settings.graph_replay).build()
    recent.append(report)
    return run


class Backend:
    __name__ = "cinn"

    def __call__(
        self,
        module: GraphModule,
        example_inputs: Sequence[object],
        options: Mapping[str, object] | None = None,
        mode: str | None = None,
    ) -> Any:
        settings = Settings.of(mode, options or {})
        compiler = partial(compile_graph, settings=settings)
        check_one_hot_classes(module)
        fuse_linear_cross_entropy(module, settings.own_products)
        return aot_autograd(
            inference_compiler=compiler,
            fw_compiler=partial(compiler, kind="forward"),
            bw_compiler=partial(compiler, kind="backward"),
            partition_fn=partial(partition, own_products=settings.own_products),
            decompositions=decompositions() | ({} if settings.eager_random else DRAWS),
            keep_inference_input_mutations=True,
        )(module, example_inputs)

    def reset(self) -> None:
        """Called by torch.compiler.reset()."""
        recent.clear()


backend = Backend()
