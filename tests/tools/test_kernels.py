"""Every library kernel, in every type: right at awkward shapes against NumPy and the interpreter, from one plan."""

import pytest
from references import REFERENCES, check, shapes_of
from support import TYPES, library, report


def test_every_kernel_has_a_reference_and_all_its_presets():
    kernels = library()
    assert sorted(kernels) == sorted(REFERENCES)
    assert all(all(kernel["presets"].values()) for kernel in kernels.values())


@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize("name", REFERENCES)
def test_kernel(name, type_name):
    check(name, name, type_name, shapes_of(name, "check"), "--check")


@pytest.mark.parametrize("name", REFERENCES)
def test_symbolic_shapes_agree_with_the_interpreter(name):
    result = report("verify", name)
    assert result["checked"] > 0
    assert result["mismatches"] == []
