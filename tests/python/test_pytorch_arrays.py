"""cinn.compile over PyTorch's tensors."""

import sys
import weakref

import cinn
import numpy as np
import pytest

torch = pytest.importorskip("torch")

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
        torch.nn.Parameter(X),
        X.clone().requires_grad_(),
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


def test_tensors_whose_memory_is_not_their_value(double):
    complex_x = torch.complex(X, X)
    with pytest.raises(cinn.InputError, match="resolve_neg"):
        double(complex_x.conj().imag)
    with pytest.raises(cinn.UnsupportedError, match="x has a type that cinn lacks"):
        double(complex_x)
    for x in [X.to_sparse(), X.to("meta"), torch._efficientzerotensor(3, 4)]:
        with pytest.raises(cinn.InputError, match=r"\bx\b"):
            double(x)
    with pytest.raises(cinn.InputError, match="cannot use the memory of x"):
        torch.vmap(double)(X[None])
    with pytest.raises(TypeError, match="x is a FakeTensor"):
        double(torch._subclasses.FakeTensorMode().from_tensor(X))


def test_nothing_is_kept(double):
    x = X.clone()
    before = sys.getrefcount(x)
    result = weakref.ref(double(x))
    assert result() is None
    assert sys.getrefcount(x) == before


def test_a_pytorch_without_the_exchange_api():
    class Older(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    x = X.clone().as_subclass(Older).requires_grad_()
    assert torch.equal(cinn.compile("fn f(inout x: f32[m, n]) { x[...] = -x \n return x * 2 }")(x), X * -2)
    assert torch.equal(x, -X)
