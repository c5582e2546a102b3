"""Takes pretrained PyTorch models to a .tflite file, whose results it checks, and to a Core ML model.

pip install ".[torch]" torch transformers litert-converter ai-edge-litert stablehlo-coreml
python examples/pretrained_on_device.py OUTPUT_FOLDER
"""

import argparse
from pathlib import Path

import coremltools
import numpy as np
import stablehlo_coreml
import torch
import transformers
from ai_edge_litert.interpreter import Interpreter
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir as jax_ir
from jaxlib.mlir.dialects import stablehlo
from litert_converter import converter_api_ext as converter
from litert_converter.mlir import ir, passmanager

import shlo_passes


class Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model.eval()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x).logits


def language_model(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    tokens = transformers.AutoTokenizer.from_pretrained(name)("The compiler took the program", return_tensors="pt")
    return Logits(transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False)), tokens.input_ids


def image_model(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    image = torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    return Logits(transformers.AutoModelForImageClassification.from_pretrained(name)), image


MODELS = {"distilbert/distilgpt2": language_model, "microsoft/resnet-50": image_model}


def write_tflite(bytecode: bytes, file: Path) -> None:
    with ir.Context() as context, ir.Location.unknown():
        converter.prepare_mlir_context(context)
        module = ir.Module.parse(bytecode)
        shlo_passes.apply(module, "legalize{backend=litert}")  # In place, on the converter's own bindings.
        converter.set_signature(ir.SymbolTable(module.operation)["main"].operation, "main", ["x"], ["logits"])
        options = converter.ConvertToTFLConfig()
        options.enable_x64, options.canonicalizing_inf_as_min_max_float = True, False
        converter.run_convert_to_tfl_passes(module, passmanager.PassManager(), options)
        file.write_bytes(converter.export_flatbuffer_to_bytes(module.operation))


def write_coreml(bytecode: bytes, folder: Path) -> None:
    with make_ir_context() as context:
        module = jax_ir.Module.parse(bytecode)
        print(*shlo_passes.apply(module, "legalize{backend=coreml}").summary, sep="\n")
        # A portable artifact leaves out dilations of 1, which the converter would refuse.
        artifact = stablehlo.serialize_portable_artifact(module, stablehlo.get_current_version())
        module, target = stablehlo.deserialize_portable_artifact(context, artifact), coremltools.target.iOS18
        program = stablehlo_coreml.convert(module, minimum_deployment_target=target)
    passes = stablehlo_coreml.build_pass_pipeline()
    options = {"minimum_deployment_target": target, "pass_pipeline": passes, "skip_model_load": True}
    coremltools.convert(program, source="milinternal", **options).save(str(folder))


def export(name: str, model: torch.nn.Module, x: torch.Tensor, folder: Path) -> None:
    bytecode = shlo_passes.from_torch(model, x, output="bytecode")
    tflite, package = (folder / f"{name}.{suffix}" for suffix in ("tflite", "mlpackage"))
    write_tflite(bytecode, tflite)
    logits = Interpreter(str(tflite)).get_signature_runner()(x=x.numpy())["logits"]
    with torch.no_grad():
        expected = model(x).numpy()
    error = np.abs(logits - expected).max() / np.abs(expected).max()
    if not error < 1e-4:
        raise SystemExit(f"{tflite} is off by {error:.1e} of the largest logit")
    print(f"{tflite} gives eager PyTorch's logits, to {error:.1e} of the largest")
    write_coreml(bytecode, package)
    print(f"{package} is written")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", choices=MODELS, action="append", help="both by default")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.model or MODELS:
        export(name.partition("/")[2], *MODELS[name](name), arguments.folder)
