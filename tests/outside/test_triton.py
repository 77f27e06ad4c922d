"""Triton's kernels are known to be right on hardware, so their products must be right on the simulator."""

import itertools
import re

import numpy as np
import pytest
from simulator import Fault, multiply, operands
from triton_matmul import Product, compile_product

SMALL = (64, 64, 32)
FORMS = {
    ("f16", "f32"): "m16n8k16.row.col.f32.f16.f16.f32",
    ("bf16", "f32"): "m16n8k16.row.col.f32.bf16.bf16.f32",
    ("f32", "f32"): "m16n8k8.row.col.f32.tf32.tf32.f32",
    ("i8", "i32"): "m16n8k32.row.col.satfinite.s32.s8.s8.s32",
}
# Each product, with what its PTX must have.
PRODUCTS = [
    (Product(80, *types, SMALL, a_by_columns=a, b_by_columns=b), [form, "cp.async"])
    for (types, form), a, b in itertools.product(FORMS.items(), [False, True], [False, True])
] + [
    (Product(80, half_sums=True), ["m16n8k16.row.col.f16.f16.f16.f16", "x4.shared", "x4.trans"]),
    (Product(80, tile=(16, 16, 16)), ["x2.trans", "cp.async.ca"]),
    (Product(80, tile=(16, 16, 16), b_by_columns=True), ["x2.shared"]),
    (Product(80, "bf16", "f32", (128, 256, 64), warps=8, stages=4), ["bf16.bf16"]),  # 144 KB of shared memory
    (Product(86, tile=SMALL, stages=1), ["ldmatrix"]),
    (Product(89, "f8e4m3", "f32", SMALL, b_by_columns=True), ["m16n8k32.row.col.f32.e4m3.e4m3.f32"]),
    (Product(89, "f8e5m2", "f32", SMALL), ["m16n8k32.row.col.f32.e5m2.e5m2.f32"]),
    (Product(90, "bf16", "f16", stages=4), ["bf16.bf16", "stmatrix"]),
    (Product(90, tile=SMALL, masked=False), ["f16.f16"]),
    (Product(100, tile=SMALL, stages=2), ["f16.f16"]),
    (Product(120, tile=SMALL, a_by_columns=True), ["f16.f16"]),
]


def run(kernel, product, ptx):
    sizes = (144, 80, 272) if product.masked else (128, 192, 256)
    a, b, expected = operands(product.operands, product.operands, *sizes)
    c, totals = multiply(ptx, product, a, b, kernel.threads, kernel.shared_bytes, unused_pointers=2)
    padded = [-(-size // tile) * tile for size, tile in zip(sizes, product.tile, strict=True)]
    return c, expected, totals.matrix_multiply_adds / np.prod(padded)


def name(product):
    layouts = "".join("nt"[by_columns] for by_columns in (product.a_by_columns, product.b_by_columns))
    return f"sm_{product.architecture}-{product.operands}-{layouts}-" + "x".join(map(str, product.tile))


@pytest.mark.parametrize(("product", "instructions"), PRODUCTS, ids=[name(product) for product, _ in PRODUCTS])
def test_the_product_is_right(product, instructions):
    kernel = compile_product(product)
    assert [instruction for instruction in instructions if instruction not in kernel.ptx] == []
    c, expected, repeats = run(kernel, product, kernel.ptx)
    np.testing.assert_array_equal(c, expected)
    # Warps that a small tile has no room for repeat the work of the others.
    assert repeats == max(1, product.warps * 16 * 8 // (product.tile[0] * product.tile[1]))


def test_a_dropped_wait_faults():
    product = Product(tile=SMALL)
    kernel = compile_product(product)
    with pytest.raises(Fault, match="read before the wait"):
        run(kernel, product, re.sub(r"cp\.async\.wait_group\s+\d+;", "", kernel.ptx))


def test_a_dropped_transposition_gives_another_product():
    product = Product(tile=SMALL)
    kernel = compile_product(product)
    c, expected, _ = run(kernel, product, kernel.ptx.replace(".trans", ""))
    assert np.mean(c != expected) > 0.9
