"""The Torch passes on a module that torch-mlir does not own."""

import pytest

from shlo_passes import PassError, apply
from shlo_passes.toolchain.bindings import default_bindings

pytestmark = pytest.mark.parametrize("name", ["lower-index-put", "torch-to-stablehlo"])


def parsed(op):
    bindings = default_bindings()
    text = f"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
      %0 = "{op}"(%x) : (tensor<2xf32>) -> tensor<2xf32>
      return %0 : tensor<2xf32>
    }}"""
    return bindings.host.ir.Module.parse(text, bindings.context(allow_unregistered=True))


def test_stablehlo_is_left_as_it_is(name):
    module = parsed("stablehlo.negate")
    assert not apply(module, name).remarks
    assert str(module) == str(parsed("stablehlo.negate"))


def test_a_torch_op_is_an_error(name):
    with pytest.raises(PassError, match=rf":2:12: error: cannot lower torch.aten.neg: {name} needs a module of"):
        apply(parsed("torch.aten.neg"), name)
