"""ONNX ops where onnx 1.21's node tests are silent or out of date, against NumPy in f64."""

import numpy as np
import onnx.parser
import pytest
from references import convolve_transposed
from support import DEVICE, assert_close, run, widen

RANDOM = np.random.default_rng(21)


@pytest.fixture(params=["cpu", DEVICE])
def device(request):
    return request.param


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def halves(values, *shape):
    return np.broadcast_to(np.array(values, np.float16), shape or np.shape(values)).copy()


def check(graph, expect, calls, device, *flags, opset=25):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> g {graph}'), "model.onnx")
    done, results = run("model.onnx", calls, *flags, device=device)
    for index, (call, outputs) in enumerate(zip(calls, results, strict=True)):
        for place, (got, want) in enumerate(zip(outputs, expect(*map(widen, call)), strict=True)):
            assert_close(got, want, f"call {index}, output {place}")
    assert all(call["rung"] != "unfused" for call in done["calls"])
    return done


def softmax(scores):
    top = scores.max(-1, keepdims=True)
    weights = np.exp(scores - np.where(np.isinf(top), 0, top))
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1)


def test_attention_caps_then_masks_and_zeroes_empty_rows(device):
    attention = "Attention<softcap = 2.0, scale = 1.0, qk_matmul_output_mode = {}>(q, k, v, mask)"
    graph = f"""(float[1, 2, L, 4] q, float[1, 1, S, 4] k, float[1, 1, S, 4] v, float[L, S] mask)
    => (float[1, 2, L, 4] y, float[1, 2, L, S] capped, float[1, 2, L, S] masked, float[1, 2, L, S] weights) {{
        y, "", "", capped = {attention.format(1)}
        y2, "", "", masked = {attention.format(2)}
        y3, "", "", weights = {attention.format(3)}
    }}"""

    def expect(q, k, v, mask):
        capped = 2 * np.tanh(q @ k.mT / 2)
        return softmax(capped + mask) @ v, capped, capped + mask, softmax(capped + mask)

    mask = np.where(np.tri(4, 6, -2), normal(4, 6), -np.inf).astype(np.float32)
    check(graph, expect, [[normal(1, 2, 4, 4), normal(1, 1, 6, 4), normal(1, 1, 6, 4), mask]], device, opset=23)


@pytest.mark.parametrize(
    ("attributes", "left", "right"), [("is_causal = 1", 99, 0), ("left_window_size = 1, right_window_size = 2", 1, 2)]
)
def test_attention_counts_from_the_end_of_an_outside_cache(device, attributes, left, right):
    graph = f"""(float[B, 1, L, 4] q, float[B, 1, S, 4] k, int64[B] used) => (float[B, 1, L, 4] y) {{
        y = Attention<{attributes}>(q, k, k, , , , used)
    }}"""

    def expect(q, k, used):
        used, keys = used.reshape(-1, 1, 1, 1), np.arange(7)
        ahead = keys - (np.arange(3)[:, None] + used - 3)
        return [softmax(np.where((keys < used) & (-left <= ahead) & (ahead <= right), q @ k.mT / 2, -np.inf)) @ k]

    check(graph, expect, [[normal(4, 1, 3, 4), normal(4, 1, 7, 4), np.array([7, 4, 1, 0])]], device)


def test_resize_aligns_the_corners_of_whole_lengths(device):
    graph = """(float[N] x) => (float[?] corners, float[?] halves) <float[1] scale = {0.625}> {
        corners = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , scale)
        halves = Resize<mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel">(x, , scale)
    }"""

    def expect(x):
        count = len(x) * 5 // 8
        places = np.linspace(0, len(x) - 1, count), (np.arange(count) * 1.6 + 0.3) * (count > 1)
        return [np.interp(place, np.arange(len(x)), x) for place in places]

    assert check(graph, expect, [[normal(n)] for n in (3, 7, 8)], device)["plans"] == 1


# Each passes 65,504 on its way to a result that f16 holds. The operands are a[m, k] and b[k, n].
OVERFLOWS = {
    "alpha": ("y = Gemm<alpha = 0.001>(a, b)", lambda a, b: a @ b / 1000),
    "beta": ("c = Gather(b, zero)\n y = Gemm<beta = -500.0>(a, b, c)", lambda a, b: a @ b - 500 * b[0]),
    "chain": ('y = Einsum<equation = "ik,kj,->ij">(a, b, small)', lambda a, b: a @ b / 1024),
    "early_sum": (
        'large = Mul(a, a)\n tiny = Mul(b, small)\n y = Einsum<equation = "ik,lj->lj">(large, tiny)',
        lambda a, b: (a * a).sum() * b / 1024,
    ),
    "mean": ("s = Mul(a, a)\n y = Mean(s, s, s)", lambda a, _: a * a),
    "sum": ("s = Mul(a, a)\n t = Neg(s)\n y = Sum(s, s, t)", lambda a, _: a * a),
}


@pytest.mark.parametrize("name", OVERFLOWS)
def test_f16_overflows_only_where_the_result_does(device, name):
    body, expect = OVERFLOWS[name]
    graph = f"""(float16[M, K] a, float16[K, N] b) => (float16[?, ?] y)
    <int64 zero = {{0}}, float wide = {{0.0009765625}}> {{
        small = Cast<to = 10>(wide)
        {body}
    }}"""
    call = [halves([[200, 208, 192], [192, 192, 208]]), halves([[200, 208], [104, 96], [96, 112]])]
    check(graph, lambda a, b: [expect(a, b)], [call], device, "--exact")


def test_f16_convolutions_round_after_the_bias(device):
    graph = """(float16[1, 2, N] x, float16[2, 2, 2] w, float16[2] bias) => (float16[1, 2, ?] y, float16[1, 2, ?] z) {
        y = Conv(x, w, bias)
        z = ConvTranspose<pads = [1, 1]>(x, w, bias)
    }"""
    calls = [[halves(128, 1, 2, 3), halves(taps, 2, 2, 2), halves(-32768, 2)] for taps in ([272, -96], [136, 136])]
    check(graph, lambda x, w, bias: [np.full((1, 2, 2), 128 * w[0].sum() + bias[0])] * 2, calls, device)


TRANSPOSED = {  # the weights' shape, and the attributes
    "two classes": ((4, 3, 3, 5), {"strides": [2, 3], "pads": [1, 2, 0, 1], "output_padding": [1, 2]}),
    "phases with no taps": ((2, 3, 2), {"strides": [5], "pads": [1, 0]}),
    "grouped and dilated": ((4, 3, 2, 3), {"strides": [2, 1], "dilations": [3, 2], "pads": [1, 1, 0, 2], "group": 2}),
    "depthwise": ((3, 1, 4, 3, 1), {"strides": [2, 2, 1], "pads": [1, 1, 0, 1, 1, 0], "group": 3}),
    "cropped past the input": ((2, 2, 3), {"strides": [4], "pads": [5, 0], "output_padding": [3]}),
}


@pytest.mark.parametrize("name", TRANSPOSED)
def test_transposed_convolutions(device, name):
    shape, attributes = TRANSPOSED[name]
    rank, groups = len(shape) - 2, attributes.get("group", 1)
    graph = f"""(float[B, {shape[0]}, {", ".join("DHW"[:rank])}] x, float{list(shape)} w) => (float[] y) {{
        y = ConvTranspose<{", ".join(f"{key} = {value}" for key, value in attributes.items())}>(x, w)
    }}"""

    def expect(x, w):
        pads = attributes["pads"]
        steps = attributes["strides"], attributes.get("dilations", [1] * rank)
        ends = np.subtract(pads[rank:], attributes.get("output_padding", 0))
        return [convolve_transposed(x, w, *steps, pads[:rank], ends, groups)]

    inputs = [
        normal(batch, shape[0], *sizes[:rank]) for batch, sizes in [(2, (5, 4, 3)), (1, (1, 1, 1)), (0, (2, 2, 2))]
    ]
    inputs[0].flat[7] = np.inf  # it must reach only the places that it has a tap on
    assert check(graph, expect, [[x, normal(*shape)] for x in inputs], device)["plans"] == 1


def test_f16_scores_may_pass_its_range(device):
    graph = "(float16[1, 1, S, 4] x) => (float16[1, 1, S, 4] y) { y = Attention(x, x, x) }"
    x = halves([[[[300, 300, 300, 300], [300, -300, 300, 300], [1, 2, 3, 4]]]])
    check(graph, lambda x: [softmax(x @ x.mT / 2) @ x], [[x]], device)


def test_f16_gates_may_pass_its_range(device):
    graph = """(float16[1, 2, 2] x, float16[1, 2, 2] w, float16[1, 2, 2] r, float16[1, 2, 2] h)
    => (float16[1, 1, 2, 2] y) { y = RNN<hidden_size = 2>(x, w, r, , , h) }"""
    call = [halves(256, 1, 2, 2), halves([[[256, 256], [256, 255]]]), halves(-256, 1, 2, 2), halves(256, 1, 2, 2)]
    check(graph, lambda x, w, r, h: [np.tanh(x @ w.mT + h @ r.mT)[None]], [call], device)


def test_f16_norms_and_losses_round_once(device):
    graph = """(float16[2, 2] x, float[2] scale, int64[2] target) => (float[2, 2] y, float16 loss) {
        y = RMSNormalization(x, scale)
        loss = SoftmaxCrossEntropyLoss(x, target)
    }"""
    call = [halves([[40000, -40000], [40000, -40000]]), np.full(2, 1e6, np.float32), np.array([0, 1])]
    check(graph, lambda x, scale, _: [np.sign(x) * scale, 40000.0], [call], device)


def test_a_signed_quantized_product_saturates(device):
    graph = """(int8[M, K] a, int8[K, N] b) => (int8[M, N] y) <float scale = {1}, int8 zero = {0}> {
        y = QLinearMatMul(a, scale, zero, b, scale, zero, scale, zero)
    }"""
    call = [np.array([[100], [-100], [3]], np.int8), np.array([[2, 1]], np.int8)]
    check(graph, lambda *_: [np.array([[127, 100], [-128, -100], [6, 3]], np.int8)], [call], device)


def test_old_opsets(device):
    graph = """(float[1, 1, N] x, float[1, 1, 3] w, float[2] far) => (float[1, 1, ?] y, float[2] near) {
        y = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2]>(x, w)
        near = Clip<min = 0.0>(far)
    }"""
    call = [np.array(values, np.float32) for values in ([[[1, 2]]], [[[1, 10, 100]]], [-np.inf, np.inf])]
    expected = [[[[1.0, 10, 102, 20]]], [0, float(np.finfo(np.float32).max)]]
    check(graph, lambda *_: expected, [call], device, opset=10)


def test_squeeze_by_an_empty_list_keeps_every_axis():
    graph = "(float[1, 2] x) => (float[1, 2] y) <int64[0] none = {}> { y = Squeeze(x, none) }"
    check(graph, lambda x: [x], [[normal(1, 2)]], "cpu")


def test_loops_collect_nothing_over_no_trips(device):
    graph = """(float[T, N] x, float[N] first) => (float[T, N] rows, float[N] total, float[N, T] sums) {
        trips = Shape<end = 1>(x)
        rows = Loop(trips, "") <body = step(int64 i, bool on) => (bool still_on, float[N] row) {
            still_on = Identity(on)
            row = Gather(x, i)
        }>
        total, sums = Scan(first, x) <num_scan_inputs = 1, scan_output_axes = [1],
        body = step(float[N] sum, float[N] term) => (float[N] next, float[N] kept) {
            next = Add(sum, term)
            kept = Identity(next)
        }>
    }"""
    calls = [[normal(trips, 3), normal(3)] for trips in (0, 2)]
    check(graph, lambda x, first: [x, first + x.sum(0), (first + x.cumsum(0)).T], calls, device)


def test_a_branch_on_data_has_one_plan(device):
    graph = """(float[N] x) => (float[?] y) <float zero = {0}, int64[1] far = {2000}> {
        top = ReduceMax<keepdims = 0>(x)
        positive = Greater(top, zero)
        y = If(positive) <
            then_branch = yes() => (float[1] picked) { picked = Gather(x, far) },
            else_branch = no() => (float[N] negated) { negated = Neg(x) }>
    }"""
    calls = [[np.abs(normal(n)) * sign] for n, sign in ((5, -1), (3000, 1), (2500, -1), (2001, 1))]
    assert check(graph, lambda x: [x[2000:2001] if x.max() > 0 else -x], calls, device)["plans"] == 1
