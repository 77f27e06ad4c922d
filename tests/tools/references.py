"""Each library kernel and model in NumPy's f64, with the shapes of its inputs and the most launches it may take.

Convolutions, which several tests need, are at the end.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from support import F8, TYPES, assert_close, assert_rows_close, library, narrow, parse_shape, run, widen

SCALARS = {"epsilon": np.float32(1e-6), "scale": np.float32(0.25), "true": np.True_}


@dataclass(frozen=True)
class Reference:
    """An input is "KIND DIM...", where KIND is x (normal), f32 (the same), small (that over 1000), i8, u8, f8,
    pos, mask, slot, =DIM (its value) or
    <DIM (an index), or one of SCALARS. A DIM may be a product."""

    function: Callable
    inputs: tuple[str, ...]
    launches: int

    def make_inputs(self, dims, dtype, seed):
        random = np.random.default_rng(seed)
        tensors = []
        for kind, *axes in map(str.split, self.inputs):
            shape = [math.prod(int(k) if k.isdigit() else dims[k] for k in axis.split("*")) for axis in axes]
            if kind.startswith("<"):
                tensors.append(random.integers(math.prod(dims[k] for k in kind[1:].split("*")) or 1, size=shape))
            elif kind.startswith("="):
                tensors.append(np.int64(dims[kind[1:]]))
            elif kind == "slot":
                slots = random.permutation(dims["pages"] * dims["size"])[: shape[0]]
                tensors.append(np.where(np.arange(shape[0]) % 4 == 1, -1, slots))
            elif kind == "mask":
                tensors.append((random.random(shape) < 0.8).astype(np.int64))
            elif kind in ("i8", "u8", "f8"):
                codes = random.integers(256, size=shape, dtype=np.uint8)
                tensors.append((codes & 0x8F | 0x30).view(F8) if kind == "f8" else codes.view(f"{kind[0]}1"))
            elif kind in SCALARS:
                tensors.append(SCALARS[kind])
            else:
                values = random.standard_normal(shape)
                values = np.abs(values) + 0.1 if kind == "pos" else values
                values = values / 1000 if kind == "small" else values
                tensors.append(narrow(values, np.float32 if kind in ("f32", "small") else dtype))
        return tensors

    def expect(self, inputs):
        result = self.function(*map(widen, inputs))
        return result if isinstance(result, tuple) else (result,)


REFERENCES = {}


def reference(*inputs, launches=1):
    def register(function):
        REFERENCES[function.__name__] = Reference(function, inputs, launches)
        return function

    return register


def check(name, file, type_name, shapes, *flags):
    """Runs the shapes from one symbolic plan, and compares with NumPy. Returns each call's report and tensors."""
    known, all_dims = REFERENCES[name], [parse_shape(shape) for shape in shapes]
    calls = [known.make_inputs(dims, TYPES[type_name], seed) for seed, dims in enumerate(all_dims)]
    report, outputs = run(file, calls, *flags)
    assert report["plans"] == 1
    for dims, inputs, got, call in zip(all_dims, calls, outputs, report["calls"], strict=True):
        for index, (ours, theirs) in enumerate(zip(got, known.expect(inputs), strict=True)):
            (assert_rows_close if name.endswith(("attention", "attention_backward", "_linear")) else assert_close)(
                ours, theirs, f"{dims}, output {index}"
            )
        assert call["rung"] == "symbolic"
        assert call["launches"] <= known.launches + (dims.get("h", 0) > 16384), dims  # a long row may be split
    return list(zip(report["calls"], calls, outputs, strict=True))


def shapes_of(name, preset):
    return library()[name]["presets"][preset]


def row_mean(x):
    return x.mean(-1, keepdims=True)


def standardize(x):
    return (x - row_mean(x)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


ROWS, SCORES = "x rows h", "x b heads q k"


@reference(ROWS, "x h", "epsilon")
def rmsnorm(x, weight, eps):
    return x / np.sqrt(row_mean(x**2) + eps) * weight


@reference(ROWS, ROWS, "x h")
def add_rmsnorm(x, residual, weight):
    return rmsnorm(x + residual, weight, 1e-6), x + residual


@reference(ROWS, ROWS, "x h", "x h")
def add_layernorm(x, residual, weight, bias):
    return standardize(x + residual) * weight + bias


@reference(ROWS, ROWS, "x h", "x rows 1", "pos rows 1", launches=3)
def layernorm_backward(grad, x, weight, mu, rstd):
    normed, scaled = (x - mu) * rstd, grad * weight
    return (scaled - row_mean(scaled) - normed * row_mean(scaled * normed)) * rstd, (grad * normed).sum(0), grad.sum(0)


@reference(ROWS, ROWS, "x h", "pos rows 1", launches=3)
def rmsnorm_backward(grad, x, weight, rstd):
    return grad * weight * rstd - x * rstd**3 * row_mean(grad * weight * x), (grad * x * rstd).sum(0)


@reference(ROWS, "x h")
def bias_gelu(x, bias):
    return (x + bias) / 2 * np.vectorize(math.erfc, otypes=[float])(-(x + bias) / math.sqrt(2))


@reference("x rows 2 h")
def swiglu(packed):
    return packed[:, 0] * sigmoid(packed[:, 0]) * packed[:, 1]


@reference(ROWS, "x rows 2 h")
def swiglu_backward(grad, packed):
    """By central differences, so that no formula for the derivative is shared with the kernel."""
    steps = 1e-6 * np.eye(2)[:, :, None]
    return np.stack([grad * (swiglu(packed + step) - swiglu(packed - step)) / 2e-6 for step in steps], 1)


@reference(SCORES, "mask b k")
def masked_softmax(scores, mask):
    return softmax(scores / 8 - 1e4 * (1 - mask[:, None, None, :]))


@reference(SCORES)
def causal_softmax(scores):
    q, k = scores.shape[-2:]
    return softmax(np.where(np.tri(q, k, k - q, dtype=bool), scores, -np.inf))


@reference(SCORES, "pos b heads q k")
def softmax_backward(grad, y):
    return grad * y - y * (grad * y).sum(-1, keepdims=True)


@reference("x rows vocab", "<vocab rows", launches=2)
def cross_entropy(logits, target):
    return -np.log(softmax(logits)[np.arange(len(target)), target])


@reference("f32 rows", "x rows vocab", "<vocab rows", launches=3)
def cross_entropy_backward(grad, logits, target):
    slopes = softmax(logits)
    slopes[np.arange(len(target)), target] -= 1
    return slopes * grad[:, None]


@reference("x rows vocab", "x vocab", launches=2)
def greedy_token(logits, penalty):
    return (logits - penalty).argmax(-1)


@reference("x b s heads 128", "x s 128", "x s 128")
def rope(x, cos, sin):
    rotated = np.roll(x, 64, -1) * np.repeat([-1, 1], 64)
    return (x * cos[:, None] + rotated * sin[:, None]).swapaxes(1, 2)


@reference("x b heads past d", "x b s heads d")
def kv_append(past, new):
    return np.concatenate([past, new.swapaxes(1, 2)], 2)


@reference("<vocab b s", "x vocab h", "x s h", "x h")
def embed_layernorm(ids, table, positions, weight):
    return standardize(table[ids] + positions) * weight


@reference("x b s h", "mask b s", launches=4)
def mean_pool(hidden, mask):
    pooled = np.einsum("bsh,bs->bh", hidden, mask) / np.maximum(mask.sum(1, keepdims=True), 1e-9)
    return pooled / np.maximum(np.linalg.norm(pooled, axis=-1, keepdims=True), 1e-12)


@reference("x n 320 h w", "x 320", "x 320", launches=2)
def groupnorm_silu(x, weight, bias):
    y = standardize(x.reshape(len(x), 32, -1)).reshape(x.shape) * weight[:, None, None] + bias[:, None, None]
    return y * sigmoid(y)


@reference("x n c h w", "x c")
def to_channels_last(x, scale):
    return np.moveaxis(x, 1, -1) * scale


@reference(ROWS)
def quantize_rows(x):
    scale = np.abs(x).max(-1, keepdims=True, initial=1e-8) / 127
    return np.rint(x / scale).astype(np.int8), scale


@reference("x n", "x n", "x n", "pos n")
def adamw(param, grad, m, v):
    m, v = 0.9 * m + 0.1 * grad, 0.999 * v + 0.001 * grad**2
    return param * 0.9999 - 0.01 * m / (np.sqrt(v) + 1e-8), m, v


@reference("x n", launches=2)
def grad_norm(grad):
    return np.linalg.norm(grad)


@reference(ROWS, ROWS, "x h", "epsilon")
def add_rmsnorm_in_place(x, residual, weight, eps):
    total = x + residual
    return total / np.sqrt(row_mean(total**2) + eps) * weight, total


@reference("x rows 2*h")
def silu_and_mul(x):
    gate, up = np.split(x, 2, -1)
    return gate / (1 + np.exp(-gate)) * up


def rotated(a, b, angle):
    cosine, sine = np.split(angle[:, None], 2, -1)
    return a * cosine - b * sine, b * cosine + a * sine


ROTARY = ("<span rows", "x rows heads 2*half", "x span 2*half")


@reference(*ROTARY)
def rope_in_place(position, x, table):
    return np.concatenate(rotated(*np.split(x, 2, -1), table[position]), -1)


@reference(*ROTARY)
def rope_interleaved_in_place(position, x, table):
    return np.stack(rotated(x[..., ::2], x[..., 1::2], table[position]), -1).reshape(x.shape)


@reference("x rows heads d", "x rows heads d", "slot rows", "x pages size heads d", "x pages size heads d")
def paged_cache_write(key, value, slot, keys, values):
    places = np.divmod(slot[slot >= 0], keys.shape[1])
    keys[places], values[places] = key[slot >= 0], value[slot >= 0]
    return keys, values


@reference(ROWS)
def fp8_per_token(x):
    scale = np.abs(x).max(-1, keepdims=True, initial=1e-10) / 448
    return x / scale, scale


@reference("x rows groups*size", "=size")
def fp8_per_group(x, size):
    values, scale = fp8_per_token(x.reshape(len(x), x.shape[1] // size, size))
    return values.reshape(x.shape), scale[..., 0]


@reference(ROWS, "x h", "epsilon")
def rmsnorm_fp8(x, weight, eps):
    return fp8_per_token(x / np.sqrt(row_mean(x**2) + eps) * weight)


@reference("x rows 2*h")
def silu_and_mul_fp8(x):
    return fp8_per_token(silu_and_mul(x))


@reference("x rows 2*groups*size", "=size")
def silu_and_mul_fp8_per_group(x, size):
    return fp8_per_group(silu_and_mul(x), size)


def attend(q, k, v, seen):
    """Each head of k and v serves a group of those of q, which has the scale. Also returns the log-sum-exp."""
    k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    weights = np.where(seen, np.exp(q @ k.swapaxes(-1, -2)), 0)
    total = weights.sum(-1, keepdims=True)
    with np.errstate(divide="ignore"):
        return weights / np.where(total > 0, total, 1) @ v, np.log(total[..., 0])


def causally(q, k):
    return np.tri(q.shape[-2], k.shape[-2], k.shape[-2] - q.shape[-2], bool)


QUERIES, ATTENDED, KEYS_AND_VALUES = "x b heads*group s d", "x b heads*group s e", ("x b heads t d", "x b heads t e")


@reference("x m 32*groups", "u8 n 16*groups", "x n groups")
def int4_linear(x, packed, scale):
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(*scale.shape, 32)
    return x @ ((codes - 8.0) * scale[..., None]).reshape(len(scale), -1).T


@reference("i8 m k", "small m 1", "i8 n k", "f32 n", "x n")
def int8_linear(x, x_scale, weight, scale, bias):
    return (x * x_scale) @ (weight.T * scale) + bias


@reference("f8 m k", "f32 m 1", "f8 n k", "f32 n", "x n")
def fp8_linear(x, x_scale, weight, scale, bias):
    return int8_linear(x, x_scale, weight, scale, bias)


@reference(QUERIES, *KEYS_AND_VALUES, "scale", "true", launches=2)
def attention(q, k, v, scale, _causal):
    return attend(q * scale, k, v, causally(q, k))


@reference(ATTENDED, QUERIES, *KEYS_AND_VALUES, ATTENDED, "f32 b heads*group s", "scale", "true", launches=4)
def attention_backward(grad, q, k, v, out, lse, scale, _causal):
    batch, heads, group = len(k), k.shape[1], q.shape[1] // k.shape[1]
    k, v = np.repeat(k, group, 1), np.repeat(v, group, 1)
    p = np.where(causally(q, k), np.exp(q @ k.swapaxes(-1, -2) * scale - lse[..., None]), 0)
    ds = p * (grad @ v.swapaxes(-1, -2) - (grad * out).sum(-1, keepdims=True)) * scale
    shared = (ds.swapaxes(-1, -2) @ q, p.swapaxes(-1, -2) @ grad)
    return ds @ k, *(x.reshape(batch, heads, group, *x.shape[2:]).sum(2) for x in shared)


@reference(
    "x b heads*group d",
    "x pages size heads d",
    "x pages size heads e",
    "<pages b most",
    "<most*size b",
    "scale",
    launches=2,
)
def paged_attention(q, keys, values, table, lengths, scale):
    out = np.zeros((*q.shape[:2], values.shape[-1]))
    for i, length in enumerate(lengths):
        k, v = (np.concatenate(x[table[i]])[:length].swapaxes(0, 1) for x in (keys, values))
        out[i] = attend(q[i, :, None] * scale, k, v, True)[0][:, 0]
    return out


@reference("x t heads*group d", "x t heads d", "x t heads e", "<t n", "scale", "true", launches=4)
def varlen_attention(q, k, v, offsets, scale, _causal):
    sequence = np.searchsorted(np.sort(offsets), np.arange(len(q)), "right")
    seen = np.tril(sequence[:, None] == sequence)
    return attend(q.swapaxes(0, 1) * scale, k.swapaxes(0, 1), v.swapaxes(0, 1), seen)[0].swapaxes(0, 1)


def convolve_transposed(x, w, strides, dilations, before, after, groups):
    """Adds up tap by tap. `before` and `after` crop, and the latter may be negative."""
    full = (np.array(x.shape[2:]) - 1) * strides + (np.array(w.shape[2:]) - 1) * dilations + 1
    y = np.zeros((len(x), groups, w.shape[1], *(full - np.minimum(after, 0))), x.dtype)
    x = x.reshape(len(x), groups, len(w) // groups, *x.shape[2:])
    for tap in np.ndindex(w.shape[2:]):
        places = [
            slice(t * d, t * d + n * s, s) for t, d, n, s in zip(tap, dilations, x.shape[3:], strides, strict=True)
        ]
        y[(..., *places)] += np.einsum("bgi...,gio->bgo...", x, w[(..., *tap)].reshape(groups, -1, w.shape[1]))
    y = y[(..., *map(slice, before, full - after))]
    return y.reshape(len(y), groups * w.shape[1], *y.shape[3:])
