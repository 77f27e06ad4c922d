"""The gradient of a random graph: on `ref` against finite differences, and on a device against `ref`."""

import random
import re
from dataclasses import replace

import numpy as np
from bounds import FORMATS
from cases import Statement, contents
from library import Finding, Function

LOSS = "v9000"
STEPS = 1e-5, 1e-7


def retyped(case, dtype):
    def change(text):
        return re.sub(r"\b(f16|bf16|f32|f64)\b", dtype, text)

    return replace(
        case,
        parameters=[replace(each, type=change(each.type)) for each in case.parameters],
        statements=[replace(each, text=change(each.text), type=change(each.type)) for each in case.statements],
    )


def softened(case):
    """With masks that hide as much, but swallow no step that is added to them."""
    statements = [replace(each, text=re.sub(r"-[\d.]+e(9|\d\d)\b", "-1e3", each.text)) for each in case.statements]
    return replace(case, statements=statements)


def with_loss(case):
    """The function whose one result is a number, or None where no gradient is defined or none would arrive."""
    types = {each.target: each.type.partition("[")[0] for each in case.statements}
    terms = [f"sum(sin(cast({name}, f64) + 1))" for name in case.outputs if types.get(name) in FORMATS]
    # A float that is cut short has steps, whose slope is 1 by convention.
    if not terms or re.search("bitcast|f8|inout|[ui]4", case.function()):
        return None
    statements = [*case.statements, Statement(LOSS, " + ".join(terms), "f64[]")]
    options = {key: value for key, value in case.options.items() if key not in ("block", "built")}
    return retyped(replace(case, statements=statements, outputs=[LOSS], options=options), "f64").pruned()


def results(case, settings, call, *argument_lists):
    function = Function(case, settings)
    try:
        return [function(call, arguments)[0] for arguments in argument_lists]
    finally:
        function.release()


def check_slope(forward, call, arguments, gradients, counts):
    """`gradients` is by the argument's place. Two steps must agree, which they do not at a kink or a jump."""
    chance = np.random.default_rng(call["data"])
    direction = {k: chance.normal(size=arguments[k].shape) for k in gradients}
    moved = [
        [x + by * direction[k] if k in direction else x for k, x in enumerate(arguments)]
        for h in STEPS
        for by in (h, -h)
    ]
    middle, *losses = (float(y) for [y] in results(forward, {"device": "ref"}, call, arguments, *moved))
    coarse, fine = ((losses[2 * k] - losses[2 * k + 1]) / (2 * h) for k, h in enumerate(STEPS))
    slope = sum(float((gradients[k] * direction[k]).sum()) for k in gradients)
    bend = abs(losses[0] + losses[1] - 2 * middle) / STEPS[0]
    bound = 1e-3 * (abs(coarse) + 1e-2)
    if not (np.isfinite(slope) and abs(coarse - fine) < bound / 10 and bend < bound):
        return
    counts["slopes checked"] += 1
    counts["slopes other than 0"] += slope != 0
    if abs(slope - coarse) > bound:
        raise Finding(f"slope on ref: it is {slope}, but finite differences give {coarse}")


def check_device(backward, call, arguments, exact, counts):
    """What `ref` loses in f32 tells how much a device may lose. Its sums are too good, so its inputs move by an ulp."""
    dtype = random.Random(call["data"]).choice(["f32", "f32", "f64"])
    narrow = retyped(backward, "f32")
    chance = np.random.default_rng(call["data"])
    moved = [x * (1 + chance.choice([-1, 1], x.shape) * 2.0**-23) if x.dtype.kind == "f" else x for x in arguments]
    rough = map(np.stack, zip(*results(narrow, {"device": "ref"}, call, arguments, moved), strict=True))
    [got] = results(narrow if dtype == "f32" else backward, backward.options, call, arguments)
    for name, own, near, want in zip(backward.outputs, got, rough, exact, strict=True):
        if own.shape != want.shape:
            raise Finding(f"shape of the gradient {name}: {own.shape}, but should be {want.shape}")
        if not (np.isfinite(want).all() and np.isfinite(near).all()):
            continue
        counts["gradients checked"] += 1
        bound = 100 * abs(near - want).max(initial=0) + 1e-3 * (abs(want).max(initial=0) + 1)
        wrong = ~(abs(own - want) <= bound)
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            raise Finding(f"gradient in {dtype}: {name}{list(at)} is {own[at]}, but should be {want[at]} ± {bound:.3g}")


def run(case, counts):
    forward = with_loss(case)
    variables = {k: each.name for k, each in enumerate(forward.parameters if forward else []) if each.dtype == "f64"}
    if not variables:
        return
    gradients = [Statement(f"v{9001 + k}", f"grad({LOSS}, {name})") for k, name in variables.items()]
    backward = replace(forward, statements=forward.statements + gradients, outputs=[each.target for each in gradients])
    call = forward.calls[0]
    chance = np.random.default_rng(call["data"])
    arguments = [contents(each, call) for each in forward.parameters]
    for k in variables:  # with no ties, and the same in both types
        arguments[k] = np.asarray(chance.normal(size=arguments[k].shape), np.float32).astype(np.float64)
    for k, each in enumerate(forward.parameters):  # beside 1e19 a step is lost, and one rounding outweighs the slope
        if each.dtype in ("i32", "u32", "i64", "u64") and each.type != "dim" and not each.below:
            arguments[k] = np.asarray(np.fmod(arguments[k], 1 << 15))
    [exact] = results(backward, {"device": "ref"}, call, arguments)
    soft = softened(forward)
    [slopes] = [exact] if soft == forward else results(softened(backward), {"device": "ref"}, call, arguments)
    check_slope(soft, call, arguments, dict(zip(variables, slopes, strict=True)), counts)
    any_may_win = case.options["device"] == "sim" and '"replace"' in forward.function()  # of repeated indices
    if case.options["device"] != "ref" and not any_may_win:
        check_device(backward, call, arguments, exact, counts)
