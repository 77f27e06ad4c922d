"""CuTe's layouts are known to be right on hardware, so its products must be right on the simulator."""

import re

import numpy as np
import pytest
from cute_matmul import SHARED_BYTES, THREADS, Product, compile_product
from simulator import Fault, multiply, operands

F16, BF16, TF32 = "SM80_16x8x16_F32F16F16F32_TN", "SM80_16x8x16_F32BF16BF16F32_TN", "SM80_16x8x8_F32TF32TF32F32_TN"
TURING = "SM75_16x8x8_F32F16F16F32_TN"
# With plain loads on one side or both, a mistake in mma cannot hide behind the same one in ldmatrix.
PRODUCTS = [
    (Product(80, F16, 4, 4), "m16n8k16.row.col.f32.f16.f16.f32"),
    (Product(80, F16, 0, 0), "m16n8k16.row.col.f32.f16.f16.f32"),
    (Product(86, F16, 4, 0, a_by_columns=True, piece=8), "m16n8k16.row.col.f32.f16.f16.f32"),
    (Product(90, BF16, 0, 4, b_by_columns=False), "m16n8k16.row.col.f32.bf16.bf16.f32"),
    (Product(100, BF16, 2, 2, a_by_columns=True, b_by_columns=False), "m16n8k16.row.col.f32.bf16.bf16.f32"),
    (Product(120, "SM80_16x8x16_F16F16F16F16_TN", 1, 2, piece=4), "m16n8k16.row.col.f16.f16.f16.f16"),
    (Product(75, TURING, 4, 4, b_by_columns=False), "m16n8k8.row.col.f32.f16.f16.f32"),
    (Product(75, TURING, 0, 1), "m16n8k8.row.col.f32.f16.f16.f32"),
    (Product(80, "SM80_16x8x8_F16F16F16F16_TN", 2, 1, b_by_columns=False), "m16n8k8.row.col.f16.f16.f16.f16"),
    (Product(80, "SM80_16x8x8_F32BF16BF16F32_TN", 1, 0, a_by_columns=True), "m16n8k8.row.col.f32.bf16.bf16.f32"),
    (Product(80, TF32, 4, 4), "m16n8k8.row.col.f32.tf32.tf32.f32"),
    (Product(90, TF32, 0, 0, a_by_columns=True, b_by_columns=False), "m16n8k8.row.col.f32.tf32.tf32.f32"),
    (Product(80, "SM80_16x8x32_S32S8S8S32_TN", 4, 4), "m16n8k32.row.col.s32.s8.s8.s32"),
    (Product(80, "SM80_16x8x32_S32S8U8S32_TN", 0, 2), "m16n8k32.row.col.s32.s8.u8.s32"),
    (Product(90, "SM80_16x8x32_S32U8S8S32_TN", 4, 0), "m16n8k32.row.col.s32.u8.s8.s32"),
    (Product(90, "SM80_16x8x32_S32U8U8S32_TN_SATURATE", 0, 0), "m16n8k32.row.col.s32.u8.u8.s32.satfinite"),
    (Product(89, "SM89_16x8x32_F32E4M3E5M2F32_TN", 4, 0), "m16n8k32.row.col.f32.e4m3.e5m2.f32"),
    (Product(120, "SM89_16x8x32_F32E5M2E4M3F32_TN", 0, 4), "m16n8k32.row.col.f32.e5m2.e4m3.f32"),
]
M, N, K = 128, 192, 272  # k ends within a tile


def run(ptx, product):
    a, b, expected = operands(*product.types[1:], M, N, K)
    c, totals = multiply(ptx, product, a, b, THREADS, SHARED_BYTES)
    return c, expected, totals


@pytest.mark.parametrize(("product", "form"), PRODUCTS, ids=[f"sm_{p.architecture}-{form}" for p, form in PRODUCTS])
def test_the_product_is_right(product, form):
    ptx = compile_product(product)
    assert set(re.findall(r"mma\.sync\.aligned\.([\w.]+)", ptx)) == {form}
    loads = [(product.load_a, product.a_by_columns), (product.load_b, not product.b_by_columns)]
    expected_loads = {f"x{count}" + ".trans" * transposed for count, transposed in loads if count}
    assert set(re.findall(r"ldmatrix\.sync\.aligned\.(\S+)\.m8n8", ptx)) == expected_loads
    copies = set(re.findall(r"cp\.async\.c[ag]\S* \[.*\], (\d+),", ptx))
    assert copies == ({str(product.piece)} if product.architecture >= 80 else set())

    c, expected, totals = run(ptx, product)
    np.testing.assert_array_equal(c, expected)
    depth = 128 // operands(*product.types[1:], 1, 1, 1)[0].itemsize
    assert totals.matrix_multiply_adds == M * N * -(-K // depth) * depth
    assert totals.operand_bank_conflicts == 0


def test_a_later_wait_faults():
    product = PRODUCTS[0][0]
    with pytest.raises(Fault, match="read before the wait"):
        run(compile_product(product).replace("wait_group 1", "wait_group 2"), product)


def test_swapped_fragments_give_another_product():
    product = PRODUCTS[0][0]
    swapped = re.sub(r"(ldmatrix\S* \{%r\d+), (%r\d+), (%r\d+)", r"\1, \3, \2", compile_product(product))
    c, expected, _ = run(swapped, product)
    assert np.mean(c != expected) > 0.9
