"""Compiles cute_matmul.cu with NVRTC, against the headers in NVIDIA's CUTLASS package."""

import ctypes
import hashlib
import importlib.metadata
import re
from dataclasses import dataclass
from pathlib import Path

from simulator import BUILD

CUTLASS = importlib.metadata.distribution("nvidia-cutlass")
THREADS, SHARED_BYTES = 128, 4 * 64 * 128
TYPES = {"F16": "f16", "BF16": "bf16", "TF32": "f32", "F32": "f32", "S8": "i8", "U8": "u8", "S32": "i32"}
TYPES |= {"E4M3": "f8e4m3", "E5M2": "f8e5m2"}


@dataclass(frozen=True)
class Product:
    """`load_a` and `load_b` are the matrices in an ldmatrix, or 0 for plain loads. `piece` is a copy's bytes."""

    architecture: int
    atom: str
    load_a: int
    load_b: int
    a_by_columns: bool = False
    b_by_columns: bool = True
    piece: int = 16
    tile = (64, 64)

    @property
    def types(self):
        """Of the sums, of a and of b."""
        return [TYPES[name] for name in re.findall("|".join(TYPES), self.atom.split("_")[2])[:3]]

    @property
    def result(self):
        return self.types[0]


def configured(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def load_atom(matrices, transposed):
    if not matrices:
        return "void"
    return f"SM75_U16x{2 * matrices}_LDSM_T" if transposed else f"SM75_U32x{matrices}_LDSM_N"


def source(product):
    asynchronous = product.architecture >= 80
    fetch = f"SM80_CP_ASYNC_CACHE{'GLOBAL' if product.piece == 16 else 'ALWAYS'}_ZFILL"
    return f"""
        #include <cute/tensor.hpp>
        #include <cute/atom/mma_traits_sm89.hpp>
        using namespace cute;
        using Mma = {product.atom};
        using LoadA = {load_atom(product.load_a, product.a_by_columns)};
        using LoadB = {load_atom(product.load_b, not product.b_by_columns)};
        template <class T> using Fetch = {fetch if asynchronous else "UniversalCopy"}<T>;
        constexpr bool a_by_columns = {product.a_by_columns:d}, b_by_columns = {product.b_by_columns:d};
        constexpr bool asynchronous = {asynchronous:d};
        constexpr int piece = {product.piece};
        #line 1 "cute_matmul.cu"
    """ + Path(__file__).with_suffix(".cu").read_text()


def run_nvrtc(text, architecture):
    nvrtc = ctypes.CDLL(configured("CINN_SIM_NVRTC_LIBRARY"))
    cutlass = CUTLASS.locate_file("cutlass_library/source/include")
    folders = [cutlass, configured("CINN_CCCL_INCLUDE_DIR"), configured("CINN_CUDA_INCLUDE_DIR")]
    options = [f"-arch=compute_{architecture}", "-std=c++17", "-default-device", "-DNDEBUG"]
    options += [f"-I{folder}" for folder in folders]
    program = ctypes.c_void_p()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), text.encode(), b"test.cu", 0, None, None) == 0
    words = (ctypes.c_char_p * len(options))(*map(str.encode, options))
    failed = nvrtc.nvrtcCompileProgram(program, len(words), words)
    getter, size = "nvrtcGetProgramLog" if failed else "nvrtcGetPTX", ctypes.c_size_t()
    getattr(nvrtc, getter + "Size")(program, ctypes.byref(size))
    output = ctypes.create_string_buffer(size.value)
    getattr(nvrtc, getter)(program, output)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    assert not failed, output.value.decode()
    return output.value.decode()


def compile_product(product):
    """CuTe's templates take half a minute for each kernel, so the PTX is kept in the build folder."""
    text = source(product)
    key = hashlib.sha256(f"{CUTLASS.version} {product.architecture} {text}".encode()).hexdigest()
    kept = BUILD / "cute-cache" / f"{key}.ptx"
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        partial = kept.with_suffix(".partial")
        partial.write_text(run_nvrtc(text, product.architecture))
        partial.replace(kept)
    return kept.read_text()
