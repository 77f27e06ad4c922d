"""Every ATen op that the backend claims, on PyTorch's own OpInfo inputs, against eager mode.

The OpInfos run forward and backward while their ATen calls are recorded. Each op then replays a seeded sample of those.
CINN_TEST_ALL=1 takes many more, and also puts every OpInfo through torch.compile. CINN_TEST_SEED changes the sample.
"""

import functools
import os
import random
import re
import warnings
from collections import defaultdict

import pytest
import torch
from cinn._torch import compile_graph
from cinn._torch.decompositions import MISLAID, decompositions
from cinn._torch.lowering import RULES, TYPES
from cinn._torch.report import recent
from cinn._torch.settings import Settings
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

aten = torch.ops.aten
EVERYTHING = os.environ.get("CINN_TEST_ALL") == "1"
SEED = os.environ.get("CINN_TEST_SEED", "0")
DEVICE = os.environ.get("CINN_TEST_DEVICE", "cpu")
SAMPLES, WHOLE_OPS = (16, len(op_db)) if EVERYTHING else (2, 12)
TOLERANCES = {torch.float64: 1e-7, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}

ONLY_FLOATS = re.compile("mm|mv|dot|convolution|pool|topk")
CONVOLUTIONS = "conv1d conv2d conv3d conv_transpose1d conv_transpose2d"
# The OpInfos that reach an op, where none has its name.
SOURCES = {
    "__lshift__": "bitwise_left_shift",
    "__rshift__": "bitwise_right_shift",
    "_log_softmax_backward_data": "log_softmax",
    "_scaled_dot_product_flash_attention_for_cpu": "scaled_dot_product_attention",
    "_scaled_dot_product_flash_attention_for_cpu_backward": "scaled_dot_product_attention",
    "_to_copy": "to bool byte char short int long half bfloat16 float double",
    "_unsafe_view": "view",
    "alias": "clone",
    "convert_element_type": "bool byte int half double",
    "convolution": CONVOLUTIONS,
    "convolution_backward": CONVOLUTIONS,
    "copy": "add",
    "copy_": "add",
    "detach": "clone",
    "embedding_dense_backward": "embedding",
    "fill": "full_like",
    "index": "getitem",
    "lift_fresh_copy": "clone",
    "linalg_vector_norm": "vector_norm",
    "avg_pool2d_backward": "avg_pool2d",
    "max_pool2d_with_indices": "max_pool2d",
    "max_pool2d_with_indices_backward": "max_pool2d",
}
# Ops that only tracing makes take the arguments of another.
STAND_INS = {"convert_element_type": "_to_copy", "copy": "add", "copy_": "add", "_unsafe_view": "view"}
STAND_INS |= {"fill": "full_like"} | dict.fromkeys(["alias", "detach", "lift_fresh_copy"], "clone")
STAND_INS |= {"__lshift__": "bitwise_left_shift", "__rshift__": "bitwise_right_shift"}


def snapshot(values):
    """Copies that keep their strides, where those do not overlap."""

    def copy(tensor):
        if tensor.layout != torch.strided or 0 in tensor.stride():
            return tensor.detach().clone()
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device).copy_(
            tensor.detach()
        )

    return tree_map_only(torch.Tensor, copy, values)


class Recorder(TorchDispatchMode):
    def __init__(self, name):
        super().__init__()
        self.name, self.calls = name, []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op._opname == self.name:
            self.calls.append((op, *snapshot((args, kwargs or {}))))
        return op(*args, **(kwargs or {}))


def inputs_of(info, dtype, rng, count, requires_grad=False):
    torch.manual_seed(rng.randrange(2**31))
    samples = list(info.sample_inputs(DEVICE, dtype, requires_grad=requires_grad))
    for sample in rng.sample(samples, min(count, len(samples))):
        yield sample.noncontiguous() if rng.random() < 0.3 and "as_strided" not in info.name else sample


def differentiable(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor) and value.requires_grad]


def gradients(results, inputs):
    results, inputs = differentiable(results), differentiable(inputs)
    generator = torch.Generator().manual_seed(0)
    seeds = [torch.randn(result.shape, generator=generator).to(result) for result in results]
    return torch.autograd.grad(results, inputs, seeds, materialize_grads=True) if results and inputs else ()


@functools.cache
def recorded_calls(name):
    """The ATen calls, of any overload, that the OpInfos make to the op of this name."""
    wanted = SOURCES.get(name, name.strip("_").removesuffix("_backward")).split()
    backward, rng, recorder = "backward" in name, random.Random(f"{SEED} {name}"), Recorder(STAND_INS.get(name, name))
    for info in op_db:
        if info.name.split(".")[-1].strip("_") not in wanted or info.name.startswith(("masked.", "sparse.")):
            continue
        dtypes = info.supported_backward_dtypes(DEVICE) if backward else info.supported_dtypes(DEVICE)
        dtypes = [dtype for dtype in TYPES if dtype in dtypes]
        chosen = rng.sample(dtypes, min(2, len(dtypes))) + [torch.float32] * bool(ONLY_FLOATS.search(name))
        for dtype in dtypes if EVERYTHING else chosen:
            for sample in inputs_of(info, dtype, rng, 60, backward and info.supports_autograd):
                with recorder:
                    results = info.op(sample.input, *sample.args, **sample.kwargs)
                    if backward:
                        gradients(results, sample.input)
    return recorder.calls


def adapted(op, source, args, kwargs):
    """The arguments of one overload, for another: a tensor's first element stands for a scalar, and the reverse."""
    if op is source:
        return args, kwargs
    if op is torch.ops.prims.convert_element_type.default:
        return (args[0], kwargs["dtype"]), {}
    fitted = []
    for parameter, value in zip((p for p in op._schema.arguments if not p.kwarg_only), args, strict=False):
        if "number" in str(parameter.type) and isinstance(value, torch.Tensor):
            value = value.flatten()[0].item()
        elif "Tensor" in str(parameter.type) and isinstance(value, int | float):
            value = torch.tensor(value)
        fitted.append(value)
    return tuple(fitted), {p.name: kwargs[p.name] for p in op._schema.arguments if p.name in kwargs}


def assert_same(got, want):
    for one, other in zip(tree_leaves(got), tree_leaves(want), strict=True):
        if not isinstance(other, torch.Tensor):
            assert one is None if other is None else one == pytest.approx(other, nan_ok=True)
            continue
        tolerance = TOLERANCES.get(other.dtype, 1e-4 if other.is_complex() else 0)
        # A sum that cancels is as wrong as its largest terms are.
        finite = other.detach().to_dense().abs().double().nan_to_num(0, 0, 0) if tolerance else torch.zeros(0)
        scale = max(finite.median().item(), 1) if finite.numel() else 1
        torch.testing.assert_close(one, other, rtol=tolerance, atol=tolerance * scale, equal_nan=True)


def replay(op, args, kwargs, symbolic):
    """Returns whether cinn ran the op, rather than leaving it to PyTorch."""

    def function(*tensors):
        supply = iter(tensors)
        positional, named = tree_map_only(torch.Tensor, lambda _: next(supply), (args, kwargs))
        results = tree_leaves(op(*positional, **named))
        # A view alone would launch nothing.
        return [result.clone() for result in results] if op.is_view or op is aten._unsafe_view.default else results

    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    ours, theirs = snapshot(tensors), snapshot(tensors)
    try:
        want = function(*theirs)
        module = make_fx(function, tracing_mode="symbolic" if symbolic else "fake")(*snapshot(tensors))
    except (RuntimeError, TypeError, IndexError, AssertionError):
        return False  # PyTorch refuses these arguments, or cannot trace them
    got = compile_graph(module, settings=Settings(own_products=True))(list(ours))
    try:
        assert_same([got, ours], [want, theirs])
        for result, node in zip(got, tree_leaves(list(module.graph.nodes)[-1].args), strict=True):
            assert result is None or not result.numel() or result.stride() == tuple(map(int, node.meta["val"].stride()))
    except AssertionError as error:
        texts = "".join(region.text for region in recent[-1].regions)
        raise AssertionError(f"{op}{tree_map(str, (args, kwargs))}\n{texts}{error}") from None
    return any(origin.op == str(op) for region in recent[-1].regions for origin in region.ops)


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@pytest.mark.parametrize("op", [op for op in RULES if op.namespace != "cinn"], ids=str)
def test_claimed_op(op):
    rng = random.Random(f"{SEED} {op}")
    calls = list(recorded_calls(op._opname))
    rng.shuffle(calls)
    # Take the types in turn, and this overload's own calls first.
    turns = defaultdict(int)

    def turn(call):
        key = call[0], *(leaf.dtype for leaf in tree_leaves(call[1:])[:1] if isinstance(leaf, torch.Tensor))
        turns[key] += 1
        return call[0] is not op, turns[key]

    compiled = 0
    for source, args, kwargs in sorted(calls, key=turn):
        try:
            args, kwargs = adapted(op, source, args, kwargs)
        except (IndexError, KeyError):
            continue
        compiled += replay(op, args, kwargs, symbolic=rng.random() < 0.5)
        if compiled == SAMPLES:
            break
    assert compiled, f"no OpInfo sample reaches {op}"


def test_no_claimed_op_is_decomposed():
    assert RULES.keys() & decompositions().keys() == set(MISLAID)  # which are traced whole


def comparable(info):
    undefined = "empty" in info.name or info.name.startswith(("sparse", "jiterator"))
    return not undefined and torch.float32 in info.supported_dtypes(DEVICE)


WHOLE = [info for info in op_db if comparable(info)]
WHOLE = random.Random(SEED).sample(WHOLE, min(WHOLE_OPS, len(WHOLE)))


@pytest.mark.parametrize("info", WHOLE, ids=lambda info: info.full_name)
def test_whole_op_with_gradients(info):
    """Through torch.compile, so with the decompositions, the partitioner, and the ops that stay with PyTorch."""
    rng = random.Random(f"{SEED} {info.full_name}")

    def function(x, args, kwargs):
        return info.op(x, *args, **kwargs)

    def run(backend, sample, dynamic):
        torch.compiler.reset()
        torch.manual_seed(0)
        inputs = sample.input, sample.args, sample.kwargs
        results = (torch.compile(function, backend=backend, dynamic=dynamic) if backend else function)(*inputs)
        return results, gradients(sample.output_process_fn_grad(results), inputs)

    for sample in inputs_of(info, torch.float32, rng, 1, info.supports_autograd):
        dynamic = rng.random() < 0.5
        try:
            want = run(None, sample, dynamic)
        except RuntimeError:
            pytest.skip("eager mode refuses this sample")
        try:
            assert_same(run("cinn", sample, dynamic), want)
        except Exception:
            try:
                assert_same(run("aot_eager", sample, dynamic), want)
            except Exception:
                pytest.skip("AOTAutograd alone fails on this sample")
            raise
