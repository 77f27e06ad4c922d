"""cinn.compile over PyTorch's tensors."""

import subprocess
import sys
import weakref

import cinn
import numpy as np
import pytest

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode

X = torch.arange(12.0).reshape(3, 4)
TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float64 float8_e4m3fn float8_e5m2"


@pytest.fixture(scope="module")
def double():
    return cinn.compile("fn double<T>(x: T[m, n]) { return x + x }")


@pytest.mark.parametrize("name", TYPES.split())
def test_types(name):
    x = X.to(getattr(torch, name))
    result = cinn.compile("fn f<T>(x: T[m, n]) { return x[1:] }", "ref")(x)
    assert result.dtype == x.dtype
    assert torch.equal(result.double(), x[1:].double())


def test_results_are_ordinary_tensors(double):
    for x in [
        X,
        X.T,
        X[1:, ::2],
        X[:1].expand(5, 4),
        X[:0],
        X[:, :0],
        torch.nn.Parameter(X, requires_grad=False),
    ]:
        result = double(x)
        assert type(result) is torch.Tensor
        assert torch.equal(result, x + x)
        assert result.stride() == torch.empty(x.shape).stride()
        assert not result.requires_grad
        result.resize_(1000)
    with torch.inference_mode():
        assert double(X).is_inference()


def test_like_and_mixed_kinds():
    assert torch.equal(cinn.compile("fn f(d: dim) { return arange(d) }")(3, like=X), torch.arange(3))
    add = cinn.compile("fn f(x: f32[m, n], y: f32[m, n]) { return x + y }", torch.device("cpu"))
    assert torch.equal(add(X, X.numpy()), X + X)
    assert type(add(X.numpy(), X)) is np.ndarray


def test_autograd_learns_of_writes(double):
    leaf = X.clone().requires_grad_()
    for write in [cinn.compile("fn f(inout x: f32[m, n]) { x[...] = x * 2 }"), lambda x: double(X, out=x)]:
        saved = X.clone()
        loss = (leaf * saved).sum()
        write(saved)
        assert torch.equal(saved, X * 2)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@pytest.mark.filterwarnings("ignore:Converting a tensor")
def test_a_gradient_is_never_dropped(double):
    leaf, bump = X.clone().requires_grad_(), cinn.compile("fn f(inout x: f32[m, n], a: f32) { x[...] = x * a }")
    x = leaf + 1
    bump(x, leaf[0, 2])
    (double(leaf) + x).sum().backward()
    assert torch.equal(leaf.grad, 4 + (X == 2) * (X + 1).sum())
    with pytest.raises(cinn.UnsupportedError, match="cannot record this call of double: it is given out="):
        double(X.numpy(), out=leaf + 1)
    with pytest.raises(cinn.UnsupportedError, match="x is no tensor"):
        bump(X.numpy().copy(), leaf.sum())
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            assert torch.equal(double(leaf), X * 2)
    assert torch.equal(double(leaf.detach(), like=leaf), X * 2)


def tangent_of(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, torch.ones_like(x)))).tangent


class Wrapping(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x) + 0


# Each records a function at X, and gives what it then makes of X + 1.
RECORDERS = {
    "jit.trace": lambda f: torch.jit.trace(lambda x: f(x) + 0, X)(X + 1),
    "make_fx": lambda f: make_fx(lambda x: f(x))(X)(X + 1),
    "make_fx before dispatch": lambda f: make_fx(lambda x: f(x), pre_dispatch=True)(X)(X + 1),
    "export": lambda f: torch.export.export(Wrapping(f), (X,)).module()(X + 1),
    "vmap": lambda f: torch.vmap(f)(X[None] + 1)[0],
    "functionalize": lambda f: torch.func.functionalize(lambda x: f(x[3:]))(torch.cat([X, X + 1])),
    "func.grad": lambda f: torch.func.grad(lambda x: f(x).sum())(X) * (X + 1),
    "func.jvp": lambda f: torch.func.jvp(f, (X,), (X + 1,))[1],
    "forward AD": lambda f: tangent_of(f, X) * (X + 1),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_tracer_sees_the_call_or_is_told_the_way_out(double, recorder):
    class Double(torch.autograd.Function):
        forward = staticmethod(lambda x: double(x))
        setup_context = staticmethod(lambda context, inputs, output: None)
        backward = jvp = staticmethod(lambda context, change: change * 2)
        vmap = staticmethod(lambda info, axes, x: (double(x.flatten(0, 1)).view(x.shape), 0))

    if recorder.startswith(("jit", "make_fx", "export")):
        assert torch.equal(RECORDERS[recorder](double), (X + 1) * 2)
    else:
        with pytest.raises((cinn.Error, TypeError), match=r"custom_op|autograd\.Function"):
            RECORDERS[recorder](double)
    ways = [] if recorder.startswith(("make_fx", "export", "functionalize")) else [Double.apply]
    if not recorder.startswith(("func.", "forward")):
        op = torch.library.custom_op(
            "cinn_test::double", lambda x: double(x), mutates_args=(), schema="(Tensor x) -> Tensor"
        )
        op.register_fake(torch.empty_like)
        ways.append(op)
    for way in ways:
        assert torch.equal(RECORDERS[recorder](way), (X + 1) * 2)


def test_calls_in_an_autograd_function_and_under_other_modes(double):
    class Double(torch.autograd.Function):
        forward = backward = staticmethod(lambda context, x: double(x))

    leaf = X.clone().requires_grad_()
    with FlopCounterMode(display=False), forward_ad.dual_level():
        Double.apply(leaf).sum().backward()
    assert torch.equal(leaf.grad, torch.full_like(X, 2))


@pytest.mark.parametrize("imports", ["import cinn; cinn.compile('rmsnorm'); import torch", "import torch, cinn"])
def test_set_num_threads_governs_every_thread(imports):
    script = f"""
import os, threading, numpy
os.environ["OMP_NUM_THREADS"] = "2"
{imports}
f, x = cinn.compile("fn f(x: f32[n]) {{ return exp(x) }}"), numpy.zeros(1 << 22, "f4")
def work():
    f(x[:8])
    before = set(os.listdir("/proc/self/task"))
    f(x)
    print(len(set(os.listdir("/proc/self/task")) - before))
for count in 1, 3:
    torch.set_num_threads(count)
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=300, check=False)
    assert done.stdout.split() == ["0", "2"], done.stderr


def test_tensors_whose_memory_is_not_their_value(double):
    complex_x = torch.complex(X, X)
    with pytest.raises(cinn.InputError, match="resolve_neg"):
        double(complex_x.conj().imag)
    with pytest.raises(cinn.UnsupportedError, match="x has a type that cinn lacks"):
        double(complex_x)
    for x in [X.to_sparse(), X.to("meta"), torch._efficientzerotensor(3, 4)]:
        with pytest.raises(cinn.InputError, match=r"\bx\b"):
            double(x)
    with torch._subclasses.FakeTensorMode() as mode:
        assert double(mode.from_tensor(X)).shape == X.shape


def test_nothing_is_kept(double):
    x = X.clone()
    before = sys.getrefcount(x)
    result = weakref.ref(double(x))
    assert result() is None
    assert sys.getrefcount(x) == before


def test_a_pytorch_without_the_exchange_api():
    class Older(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    x = X.clone().as_subclass(Older)
    assert torch.equal(cinn.compile("fn f(inout x: f32[m, n]) { x[...] = -x \n return x * 2 }")(x), X * -2)
    assert torch.equal(x, -X)
