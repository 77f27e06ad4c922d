"""`torch.compile(f, backend="cinn")`.

AOTAutograd traces the forward and backward graphs. `schedule` splits each into regions and ops for PyTorch, the
`rules_*` files and `region` write a region in the text form, and `wrapper` writes the Python that runs them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch._dynamo.backends.common import aot_autograd
from torch.fx import GraphModule

import cinn

from .decompositions import decompositions
from .partition import partition
from .report import Graph, Left, Origin, recent
from .rewrites import check_one_hot_classes, move_biases_into_regions
from .schedule import Schedule
from .wrapper import Wrapper


def compile_graph(
    module: GraphModule, example_inputs: Sequence[object] = (), kind: str = "inference", strict: bool = False
) -> Callable[[list[Any]], Any]:
    """Compiles a graph of ATen ops. The result takes the inputs as one list."""
    move_biases_into_regions(module)
    schedule = Schedule(module)
    report = Graph(kind, [Left(Origin.of(node), reason) for node, reason in schedule.left])
    if strict and report.left:
        raise cinn.UnsupportedError(f"strict mode refuses to leave these ops to PyTorch:{report.list_left()}")
    run = Wrapper(module, schedule, report).build()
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
        if mode is not None:
            raise ValueError(f'backend="cinn" has no modes, so it does not take mode="{mode}"')
        for name in options or {}:
            if name != "strict":
                raise ValueError(f'backend="cinn" has no option "{name}"; its only option is "strict"')
        compiler = partial(compile_graph, strict=bool(options and options["strict"]))
        check_one_hot_classes(module)
        return aot_autograd(
            inference_compiler=compiler,
            fw_compiler=partial(compiler, kind="forward"),
            bw_compiler=partial(compiler, kind="backward"),
            partition_fn=partition,
            decompositions=decompositions(),
            keep_inference_input_mutations=True,
        )(module, example_inputs)

    def reset(self) -> None:
        """Called by torch.compiler.reset()."""
        recent.clear()


backend = Backend()
