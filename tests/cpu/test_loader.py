"""Loaded code finds its constants and libm, wherever the process has room for it."""

import ctypes
import mmap
import subprocess
import sys
from ctypes import c_int, c_size_t, c_void_p

import numpy as np
from native import Function

TEXT = "fn main(x: f32[n]) {\nreturn erf(x) * 0.3 + 1.7, tan(cast(x, f64))\n}"
APART, HOLES, PROT_NONE = 4 << 30, 16, 0


def leave_only_distant_pages():
    """Small mappings then land gigabytes from each other, as they can among large tensors."""
    libc = ctypes.CDLL(None)
    libc.mmap.restype, libc.mmap.argtypes = c_void_p, [c_void_p, c_size_t, c_int, c_int, c_int, c_size_t]

    def reserve(size):
        return libc.mmap(None, size, PROT_NONE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)

    start = reserve(APART * HOLES)
    assert start != c_void_p(-1).value
    for size in (1 << 24, 1 << 18, mmap.PAGESIZE):
        while reserve(size) > start:
            pass
    for hole in range(1, HOLES):
        assert libc.munmap(c_void_p(start + hole * APART), c_size_t(mmap.PAGESIZE)) == 0


def main():
    x = np.linspace(-1, 1, 1000, dtype=np.float32)
    wanted = Function(TEXT, "ref")(x)
    Function(TEXT)(x)  # so that the compiler has taken its own memory
    leave_only_distant_pages()
    for got, want in zip(Function(TEXT)(x), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6)


def test_in_a_fragmented_address_space():
    subprocess.run([sys.executable, __file__], check=True)


if __name__ == "__main__":
    main()
