"""ONNX's loops, sequences, transforms and detectors, and ONNX Runtime's own ops, against ONNX Runtime."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from support import DEVICE, assert_close, run

RANDOM = np.random.default_rng(23)
OPSETS = {"": 21, "com.microsoft": 1}


@pytest.fixture(params=["cpu", DEVICE])
def device(request):
    return request.param


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def codes(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2, shape, dtype)


def compare(model, calls, device, plans=1):
    onnx.save(model, "model.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession("model.onnx", options)
    done, results = run("model.onnx", calls, device=device)
    for index, (call, outputs) in enumerate(zip(calls, results, strict=True)):
        expected = session.run(None, {port.name: x for port, x in zip(session.get_inputs(), call, strict=True)})
        for place, (got, want) in enumerate(zip(outputs, expected, strict=True)):
            if want.dtype == np.uint8:  # a tie may go either way
                assert abs(got.astype(int) - want).max() <= 1
                assert (got != want).mean() < 0.05
            else:
                assert_close(got, want, f"call {index}, output {place}")
    assert all(call["rung"] != "unfused" for call in done["calls"])
    assert done["plans"] == plans
    return done


def parsed(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> g {graph}')


def check(graph, calls, device, plans=1):
    return compare(parsed(graph), calls, device, plans)


class Given:
    """An input of the model. Plain arrays are its constants."""

    def __init__(self, value, *labels):
        self.value = value
        self.dims = [label or size for label, size in zip(labels + (None,) * value.ndim, value.shape, strict=False)]


def check_op(device, op, *operands, outputs="y", version=21, **attributes):
    names = [f"x{i}" if x is not None else "" for i, x in enumerate(operands)]
    given = {name: x for name, x in zip(names, operands, strict=True) if isinstance(x, Given)}
    domain, _, op = op.replace("ms.", "com.microsoft.").rpartition(".")
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs.split(" "), domain=domain, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.value.dtype), x.dims)
            for n, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs.split()],
        [
            numpy_helper.from_array(np.asarray(x), n)
            for n, x in zip(names, operands, strict=True)
            if n and n not in given
        ],
    )
    opsets = [helper.make_opsetid(*pair) for pair in (OPSETS | {"": version}).items()]
    return compare(
        helper.make_model(graph, opset_imports=opsets, ir_version=10), [[x.value for x in given.values()]], device
    )


# Loops.


def test_a_decoder_loop_grows_its_cache_and_stops_itself(device):
    graph = """(float[1, P] first, int64 most, float end) => (float[1, ?] seen, float[?] totals)
    <bool go = {1}, float half = {0.5}> {
      seen, totals = Loop(most, go, first) <body = b(int64 i, bool on, float[1, ?] past)
          => (bool again, float[1, ?] next, float total) {
        mean = ReduceMean(past)
        step = Cast<to = 1>(i)
        scaled = Mul(step, half)
        fresh = Add(mean, scaled)
        next = Concat<axis = 1>(past, fresh)
        total = ReduceSum<keepdims = 0>(next)
        again = Less(total, end)
      }>
    }"""
    calls = [
        [normal(1, p), np.array(most), np.array(end, np.float32)]
        for p, most, end in [(3, 4, 99), (1, 2**63 - 1, 300), (2, 1, 0)]
    ]
    check(graph, calls, device)


def test_a_loop_appends_to_a_sequence(device):
    graph = """(float[T, B] x) => (float[B, T] y, int64 n, float[B] last) <bool go = {1}, int64 minus = {-1}> {
      sizes = Shape<end = 1>(x)
      count = Squeeze(sizes)
      rows = SplitToSequence<keepdims = 0>(x)
      start = ReduceMax<keepdims = 0>(x)
      none = SequenceEmpty()
      level, all = Loop(count, go, start, none) <body = b(int64 i, bool on, float h, seq(float) list)
          => (bool again, float next, seq(float) longer) {
        again = Identity(on)
        row = SequenceAt(rows, i)
        out = Mul(row, h)
        next = ReduceMean<keepdims = 0>(out)
        longer = SequenceInsert(list, out)
      }>
      y = ConcatFromSequence<axis = 1, new_axis = 1>(all)
      n = SequenceLength(all)
      last = SequenceAt(all, minus)
    }"""
    check(graph, [[normal(t, b)] for t, b in [(3, 2), (1, 1), (12, 5)]], device)


def test_lists_of_tensors_and_optionals():
    graph = """(float[7, N] x) => (float[?, N] y, bool has) <int64 three = {3}, int64 one = {1}, bool go = {1}> {
      parts = SplitToSequence(x, three)
      fewer = SequenceErase(parts, one)
      more = SequenceInsert(fewer, x, one)
      turned = Loop(three, go, more) <body = b(int64 i, bool on, seq(float) list) => (bool again, seq(float) next) {
        again = Identity(on)
        taken = SequenceAt(list, i)
        next = SequenceInsert(list, taken, i)
      }>
      negated = SequenceMap(turned) <body = m(float[?, N] each) => (float[?, N] other) { other = Neg(each) }>
      perhaps = Optional(negated)
      has = OptionalHasElement(perhaps)
      surely = OptionalGetElement(perhaps)
      y = ConcatFromSequence<axis = 0>(surely)
    }"""
    check(graph, [[normal(7, 2)], [normal(7, 5)]], "cpu")


def test_a_scan_branches_on_data(device):
    graph = """(float[N] first, float[N, T] x, float[T] gates) => (float[N] last, float[N, T] y) <float zero = {0}> {
      last, y = Scan<num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
                     scan_output_axes = [1],
                     scan_output_directions = [1],
        body = b(float[N] h, float[N] column, float gate) => (float[N] next, float[N] out) {
          opens = Greater(gate, zero)
          next = If(opens) <then_branch = a() => (float[N] sum) { sum = Add(h, column) },
                            else_branch = c() => (float[N] less) { less = Tanh(h) }>
          out = Mul(next, first)
        }>(first, x, gates)
    }"""
    check(graph, [[normal(n), normal(n, t), normal(t)] for n, t in [(3, 9), (1, 1), (20, 4)]], device)


LAYERS = [
    ("LSTM", 4, {"direction": "bidirectional"}),
    (
        "LSTM",
        4,
        {
            "input_forget": 1,
            "activations": ["HardSigmoid", "Elu", "ScaledTanh"],
            "activation_alpha": [0.3, 0.9, 1.1],
            "activation_beta": [0.4, 0.8],
        },
    ),
    ("GRU", 3, {"direction": "reverse", "linear_before_reset": 1, "clip": 0.8}),
    (
        "GRU",
        3,
        {
            "direction": "bidirectional",
            "activations": ["Sigmoid", "Softsign", "Sigmoid", "LeakyRelu"],
            "activation_alpha": [0.2],
        },
    ),
    ("RNN", 1, {"activations": ["Affine"], "activation_alpha": [0.3], "activation_beta": [0.1]}),
]


@pytest.mark.parametrize(("op", "gates", "attributes"), LAYERS)
def test_recurrent_layers(device, op, gates, attributes):
    ways = 1 + (attributes.get("direction") == "bidirectional")
    weights = [normal(ways, gates * 6, 5), normal(ways, gates * 6, 6) / 3, normal(ways, gates * 12)]
    states = [Given(normal(ways, 3, 6), None, "b") for _ in range(1 + (op == "LSTM"))]
    lengths, peepholes = Given(np.int32([11, 4, 1]), "b"), [normal(ways, 18)] * (op == "LSTM")
    outputs = "y h c" if op == "LSTM" else "y h"
    check_op(
        device,
        op,
        Given(normal(11, 3, 5), "t", "b"),
        *weights,
        lengths,
        *states,
        *peepholes,
        outputs=outputs,
        hidden_size=6,
        **attributes,
    )


def test_a_recurrent_layer_has_one_plan_for_every_length(device):
    graph = """(float[T, B, 2] x, float[1, 12, 2] w, float[1, 12, 3] r) => (float[T, 1, B, 3] y, float[1, B, 3] h) {
      y, h = LSTM<hidden_size = 3>(x, w, r) }"""
    check(graph, [[normal(t, b, 2), normal(1, 12, 2), normal(1, 12, 3)] for t, b in [(1, 1), (40, 2), (7, 5)]], device)
    empty = [np.zeros(shape, np.float32) for shape in [(0, 2, 2), (1, 12, 2), (1, 12, 3)]]
    [[y, h]] = run("model.onnx", [empty], device=device)[1]
    assert (y.shape, h.tolist()) == ((0, 1, 2, 3), np.zeros((1, 2, 3)).tolist())
    onnx.save(parsed(graph.replace("T,", "0,")), "model.onnx")
    assert run("model.onnx", [empty], device=device)[1][0][0].shape == (0, 1, 2, 3)


# Transforms and detectors.


def test_a_rounded_fraction_scales_every_length(device):
    graph = """(float[1, 2, N] x) => (float[1, 2, M] y) <float[3] scales = {1, 1, 0.0033333334}> {
      y = Resize<mode = "linear">(x, "", scales) }"""
    check(graph, [[np.arange(2 * n, dtype=np.float32).reshape(1, 2, n)] for n in (300, 599, 600, 2100, 9000)], device)


@pytest.mark.parametrize(
    ("length", "label"), [(400, None), (263 * 2, None), (4096, None), (77, "n"), (1, "n"), (1024, "n")]
)
@pytest.mark.parametrize("inverse", [0, 1])
def test_fourier_transforms(length, label, inverse):
    x = normal(2, length, 1 + inverse)
    graph = (
        f"(float[2, {label or length}, {1 + inverse}] x) => (float[2, ?, 2] y) {{ y = DFT<inverse = {inverse}>(x) }}"
    )
    onnx.save(parsed(graph), "model.onnx")
    done, [[y]] = run("model.onnx", [[x]], device="cpu" if inverse else DEVICE)
    expected = np.fft.ifft(x[..., 0] + 1j * x[..., 1].astype(float)) if inverse else np.fft.fft(x[..., 0].astype(float))
    assert_close(y, np.stack([expected.real, expected.imag], -1))
    assert (
        sum(each["multiply_adds"] for each in done["calls"][0].get("products", []))
        < 400 * length * length.bit_length() * 2
    )


def test_a_short_time_transform_of_a_matrix(device):
    graph = """(float[B, N] x, float[400] window) => (float[B, ?, 201, 2] y) <int64 step = {160}> {
      y = STFT(x, step, window) }"""
    onnx.save(parsed(graph), "model.onnx")
    x, window = normal(2, 900), np.hanning(400).astype(np.float32)
    _, [[y]] = run("model.onnx", [[x, window]], device=device)
    expected = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x.astype(float), 400, 1)[:, ::160] * window)
    assert_close(y, np.stack([expected.real, expected.imag], -1))


@pytest.mark.parametrize("is_centered", [0, 1])
def test_non_max_suppression(device, is_centered):
    boxes, scores = Given(abs(normal(2, 60, 4)), "b", "n"), Given(normal(2, 3, 60), "b", "c", "n")
    check_op(
        device,
        "NonMaxSuppression",
        boxes,
        scores,
        Given(np.array([14])),
        np.float32([0.3]),
        np.float32([-0.2]),
        center_point_box=is_centered,
    )


@pytest.mark.parametrize(
    ("mode", "ratio", "how"), [("avg", 0, "half_pixel"), ("max", 0, "output_half_pixel"), ("avg", 2, "half_pixel")]
)
def test_roi_align(device, mode, ratio, how):
    regions = np.float32([[0, 0, 19, 15], [-6, 3, 9, 40], [4.5, 4.2, 5, 5.1], [3, 3, 3, 3]])
    check_op(
        device, "RoiAlign", Given(normal(2, 3, 9, 11), "b", None, "h", "w"),
        Given(regions, "r"), Given(np.array([1, 0, 1, 0]), "r"),
        mode=mode, sampling_ratio=ratio, coordinate_transformation_mode=how,
        spatial_scale=0.5, output_height=2, output_width=3,
    )  # fmt: skip


# ONNX Runtime's own.

X, WIDE = Given(normal(2, 5, 24), "b", "s"), normal(24)
WORDS, PADDING = (
    Given(np.int32([[1, 4, 2, 0, 8], [3, 3, 7, 5, 0]]), "b", "s"),
    Given(np.int32([[1, 1, 1, 0, 0], [1] * 5]), "b", "s"),
)
TABLES = [normal(9, 24), normal(7, 24), normal(9, 24), normal(24), normal(24)]
ANGLES = [np.cos(normal(30, 8)), np.sin(normal(30, 8))]
BYTES, UNIT = Given(codes(np.uint8, 2, 4, 6, 6), "b"), [np.float32(0.03), np.uint8(60)]
OUT = [np.float32(0.047), np.uint8(90)]
ROWS, MATRIX, SCALES = Given(codes(np.uint8, 2, 5, 24), "b", "s"), codes(np.int8, 24, 72), abs(normal(72)) / 300
IMAGE = Given(normal(2, 3, 8, 7), "b", None, "h", "w")
QUERIES, PAST = Given(normal(2, 3, 64), "b", "s"), [Given(normal(2, 2, 6, 16), "b", None, "p") for _ in range(2)]
FRESH = [Given(normal(2, 3, 32), "b", "s") for _ in range(2)]


def ends(*last, total):
    return [Given(np.int32(last), "b"), Given(np.array(total, np.int32))]


GROUPED = {"num_heads": 4, "kv_num_heads": 2, "outputs": "y k v"}
OPS = [
    ("ms.BiasGelu", [X, WIDE], {}),
    ("ms.FastGelu", [X, WIDE], {}),
    ("ms.Gelu", [X], {}),
    ("ms.QuickGelu", [X], {"alpha": 1.5}),
    ("SimplifiedLayerNormalization", [X, WIDE], {"version": 14}),
    ("LayerNormalization", [X, WIDE, normal(24)], {"version": 11}),
    ("ms.SkipLayerNormalization", [X, normal(1, 5, 24), WIDE, normal(24), normal(24)], {"outputs": "y   sum"}),
    ("ms.SkipSimplifiedLayerNormalization", [X, Given(normal(2, 5, 24), "b", "s"), WIDE], {"outputs": "y   sum"}),
    ("ms.EmbedLayerNormalization", [WORDS, WORDS, *TABLES, PADDING], {"outputs": "y ends sum"}),
    (
        "ms.FusedMatMul",
        [Given(normal(4, 2, 3)), Given(normal(2, 5, 4))],
        {"transBatchA": 1, "transA": 1, "transB": 1, "alpha": 0.3},
    ),
    (
        "ms.FusedGemm",
        [Given(normal(3, 4), "m"), normal(5, 4), normal(5)],
        {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.2},
    ),
    (
        "ms.FusedConv",
        [IMAGE, normal(4, 3, 3, 3), normal(4), Given(normal(2, 4, 6, 5))],
        {"activation": "Clip", "activation_params": [-1.0, 2.0]},
    ),
    ("ms.FusedConv", [IMAGE, normal(4, 3, 1, 1)], {"activation": "HardSigmoid", "activation_params": [0.1, 0.4]}),
    ("ms.Attention", [X, normal(24, 72) / 5, normal(72), PADDING], {"num_heads": 3}),
    (
        "ms.Attention",
        [X, normal(24, 42) / 5, normal(42), Given(np.int32([3, 5]), "b"), None, normal(1, 3, 5, 5)],
        {"num_heads": 3, "qkv_hidden_sizes": [12, 12, 18]},
    ),
    (
        "ms.Attention",
        [X, normal(24, 72) / 5, normal(72), np.int32([9, 7, 1, 0]), Given(normal(2, 2, 3, 4, 8))],
        {"num_heads": 3, "unidirectional": 1, "outputs": "y present"},
    ),
    (
        "ms.MultiHeadAttention",
        [
            X,
            Given(normal(2, 7, 24), "b", "t"),
            Given(normal(2, 7, 9), "b", "t"),
            normal(57),
            Given(np.int32([7, 2]), "b"),
        ],
        {"num_heads": 3, "scale": 0.2},
    ),
    (
        "ms.MultiHeadAttention",
        [Given(normal(2, 3, 32), "b", "s"), *FRESH, None, None, None, *PAST],
        {"num_heads": 2, "unidirectional": 1, "outputs": "y k v"},
    ),
    ("ms.MultiHeadAttention", [Given(normal(2, 3, 32), "b", "s"), *PAST], {"num_heads": 2}),
    ("ms.RotaryEmbedding", [QUERIES, Given(np.array([4])), *ANGLES], {}),
    (
        "ms.RotaryEmbedding",
        [QUERIES, Given(np.array([[0, 5, 2], [9, 9, 1]]), "b", "s"), *ANGLES],
        {"interleaved": 1, "num_heads": 2, "rotary_embedding_dim": 16},
    ),
    (
        "ms.GroupQueryAttention",
        [QUERIES, *FRESH, None, None, *ends(2, 2, total=3), *ANGLES],
        GROUPED | {"do_rotary": 1, "softcap": 2.0},
    ),
    (
        "ms.GroupQueryAttention",
        [Given(normal(2, 1, 128), "b", "s"), None, None, *PAST, *ends(6, 3, total=7), *ANGLES],
        GROUPED | {"do_rotary": 1, "rotary_interleaved": 1},
    ),
    (
        "ms.GroupQueryAttention",
        [
            Given(normal(1, 3, 128), "b", "s"),
            None,
            None,
            normal(1, 2, 6, 16),
            normal(1, 2, 6, 16),
            *ends(8, total=9),
            None,
            None,
            None,
            normal(1, 4, 3, 9),
            normal(4),
        ],
        GROUPED | {"local_window_size": 4},
    ),
    (
        "ms.GroupQueryAttention",
        [Given(normal(2, 1, 128), "b", "s"), None, None, *PAST, *ends(2, 4, total=5)],
        GROUPED | {"smooth_softmax": 1},
    ),
    ("ms.DynamicQuantizeMatMul", [X, MATRIX, SCALES, np.zeros(72, np.int8), normal(72)], {}),
    ("ms.MatMulIntegerToFloat", [ROWS, MATRIX, UNIT[0], SCALES, UNIT[1], np.zeros(72, np.int8), normal(72)], {}),
    (
        "ms.QAttention",
        [ROWS, MATRIX, normal(72), UNIT[0], np.float32(0.004), PADDING, UNIT[1], np.int8(0)],
        {"num_heads": 3},
    ),
    (
        "ms.QGemm",
        [
            Given(codes(np.uint8, 9, 24), "m"),
            *UNIT,
            MATRIX.T,
            SCALES,
            np.zeros(72, np.int8),
            np.arange(72, dtype=np.int32),
            *OUT,
        ],
        {"transB": 1},
    ),
    (
        "ms.QEmbedLayerNormalization",
        [WORDS, WORDS, *[codes(np.uint8, *t.shape) for t in TABLES], PADDING, *[UNIT[0]] * 5, *[UNIT[1]] * 5],
        {"outputs": "y ends"},
    ),
    ("ms.QLinearAdd", [BYTES, *UNIT, codes(np.uint8, 6), *OUT, *OUT], {}),
    ("ms.QLinearMul", [BYTES, *UNIT, codes(np.uint8, 6), *OUT, *OUT], {}),
    ("ms.QLinearSigmoid", [BYTES, *UNIT, *OUT], {}),
    ("ms.QLinearLeakyRelu", [BYTES, *UNIT, *OUT], {"alpha": 0.3}),
    ("ms.QLinearSoftmax", [BYTES, *UNIT, np.float32(1 / 256), np.uint8(0)], {"opset": 13, "axis": 1}),
    ("ms.QLinearAveragePool", [BYTES, *UNIT, *OUT], {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "channels_last": 1}),
    ("ms.QLinearGlobalAveragePool", [BYTES, *UNIT, *OUT], {"channels_last": 0}),
    ("ms.QLinearConcat", [*OUT, BYTES, *UNIT, BYTES, *OUT], {"axis": 1}),
    ("ms.QLinearWhere", [normal(6) > 0, BYTES, *UNIT, BYTES, *OUT, *OUT], {}),
    (
        "ms.DynamicQuantizeLSTM",
        [
            Given(normal(4, 2, 5), "t", "b"),
            codes(np.int8, 2, 5, 24),
            codes(np.int8, 2, 6, 24),
            normal(2, 48),
            *([None] * 4),
            np.float32([0.01, 0.02]),
            np.int8([0, 0]),
            abs(normal(2, 24)) / 99,
            np.zeros((2, 24), np.int8),
        ],
        {"hidden_size": 6, "direction": "bidirectional", "outputs": "y h c"},
    ),
    ("Resize", [IMAGE, np.float32([1, 1, 0.375, 0.75])], {"version": 10, "mode": "nearest"}),
    (
        "BatchNormalization",
        [Given(normal(2, 3, 4), "b"), *[abs(normal(3, 4)) for _ in range(4)]],
        {"version": 7, "spatial": 0},
    ),
]


@pytest.mark.parametrize("index", range(len(OPS)), ids=[op for op, *_ in OPS])
def test_fused_ops(index):
    op, operands, attributes = OPS[index]
    device = DEVICE if "Attention" in op and index % 2 else "cpu"
    check_op(device, op, *operands, **attributes)


# Random numbers.


def test_random_ops_have_their_distributions(device):
    graph = """(float[N] x, float[2, 3] scores)
      => (float[N] a, float[N] b, double[N] c, float[N] d, float[N] kept, int32[2, 9000] picks)
    <float ratio = {0.25}, bool trains = {1}> {
      a = RandomNormalLike<mean = 1.0, scale = 2.0>(x)
      b = RandomNormalLike<mean = 1.0, scale = 2.0>(x)
      c = RandomUniformLike<dtype = 11, low = -1.0, high = 3.0, seed = 5.0>(x)
      d = Bernoulli(x)
      kept = Dropout(x, ratio, trains)
      picks = Multinomial<sample_size = 9000>(scores)
    }"""
    onnx.save(parsed(graph), "model.onnx")
    shares = np.float32([[0.2, 0.5, 0.3], [0.1, 1e-30, 0.9]])
    call = [np.full(9000, 0.3, np.float32), np.log(shares) + 50]
    _, [(a, b, c, d, kept, picks), again] = run("model.onnx", [call, call], "--check", device=device)
    found = [a.mean(), a.std(), np.corrcoef(a, b)[0, 1], np.corrcoef(a, again[0])[0, 1], c.min(), c.max(), c.mean()]
    np.testing.assert_allclose(found, [1, 2, 0, 0, -1, 3, 1], atol=0.07)
    np.testing.assert_allclose([d.mean(), (kept == 0).mean(), kept.max()], [0.3, 0.25, 0.4], atol=0.02)
    np.testing.assert_allclose([np.bincount(row) / 9000 for row in picks], shares, atol=0.02)
    assert 1 not in picks[1]


@pytest.mark.parametrize(("depth", "block", "has_zeros"), [(96, 32, False), (200, 64, True), (48, 16, True)])
def test_four_bit_products_round_their_activations_if_asked(device, depth, block, has_zeros):
    count = -(-depth // block)
    weights, zeros = (
        RANDOM.integers(0, 256, (37, *shape), np.uint8) for shape in [(count, block // 2), (-(-count // 2),)]
    )
    operands = Given(normal(2, 7, depth), "b", "s"), weights, normal(37 * count) / 8, zeros if has_zeros else None
    done = check_op(device, "ms.MatMulNBits", *operands, K=depth, N=37, block_size=block, accuracy_level=4)
    assert ("scaled blocks" in str(done["calls"][0]["choices"])) == (device == "cpu" and block >= 32)
