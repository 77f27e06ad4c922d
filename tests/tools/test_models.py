"""Every exported model: right at awkward shapes against NumPy and the interpreter, from one plan."""

import pytest
from references import check, shapes_of
from support import MODELS


@pytest.mark.parametrize("model", sorted(path.stem for path in MODELS.glob("*.onnx")))
def test_model(model):
    name, type_name = model.split(".")
    check(name, MODELS / f"{model}.onnx", type_name, shapes_of(name, "check"), "--check")
