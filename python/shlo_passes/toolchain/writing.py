"""Writes a module in each of the output formats."""

import importlib
import io
import warnings
from dataclasses import dataclass

from shlo_passes.toolchain.bindings import default_bindings, version_numbers
from shlo_passes.toolchain.diagnostics import captured_errors
from shlo_passes.toolchain.reading import entry_function, in_default_bindings
from shlo_patterns.core.calls import symbol_name
from shlo_patterns.core.constants import inline_resources
from shlo_patterns.core.errors import InputError, UsageError
from shlo_patterns.core.host import Module, Operation, host_of
from shlo_patterns.core.walking import attributes_of, walk

TEXT_FORMATS = ("mlir", "generic", "hlo")
FORMATS = (*TEXT_FORMATS, "bytecode", "portable", "hlo-proto")


@dataclass(frozen=True)
class Output:
    """How to write a module."""

    format: str = "mlir"
    debug_info: bool = False
    target_version: str | None = None
    entry: str | None = None
    local_scope: bool = False
    elements_limit: int | None = None
    """Text leaves out the data of a constant with more elements than this."""
    resource_limit: int | None = None
    """Text leaves out a resource with more characters than this."""

    def __post_init__(self) -> None:
        if self.target_version is None:
            return
        if self.format != "portable":
            raise UsageError("--target-version goes with --emit=portable")
        stablehlo = default_bindings().stablehlo
        oldest, newest = stablehlo.get_minimum_version(), stablehlo.get_current_version()
        if not version_numbers(oldest) <= version_numbers(self.target_version) <= version_numbers(newest):
            raise UsageError(f"--target-version={self.target_version} is not a version from {oldest} to {newest}")

    def render(self, module: Module) -> bytes:
        """The module's bytes. The portable and HLO formats change the module, so do not use it afterwards."""
        if self.format == "bytecode":
            stream = io.BytesIO()
            module.operation.write_bytecode(stream)
            return stream.getvalue()
        if self.format == "portable":
            return portable_artifact(in_default_bindings(module), self.target_version)
        if self.format in ("hlo", "hlo-proto"):
            return self._hlo(in_default_bindings(module))
        # In bindings of 2025, the limit on elements is the limit on resources too.
        has_two_limits = "large_resource_limit" in module.operation.get_asm.__doc__
        text: bytes = module.operation.get_asm(
            binary=True,
            enable_debug_info=self.debug_info,
            print_generic_op_form=self.format == "generic",
            assume_verified=True,
            use_local_scope=self.local_scope,
            large_elements_limit=self.elements_limit,
            **({"large_resource_limit": self.resource_limit} if has_two_limits else {}),
        )
        return text

    def _hlo(self, module: Module) -> bytes:
        rename_to_main(module, entry_function(module, self.entry))
        inline_resources(module.operation)
        try:
            convert = importlib.import_module("jaxlib._jax").mlir.mlir_module_to_xla_computation
            computation = convert(str(module), use_tuple_args=False, return_tuple=False)
        except RuntimeError as error:
            raise InputError(f"XLA cannot take this module as HLO: {error}") from error
        if self.format == "hlo-proto":
            return bytes(computation.as_serialized_hlo_module_proto())
        return str(computation.as_hlo_text(print_large_constants=True)).encode()


def rename_to_main(module: Module, entry: Operation) -> None:
    """Calls `entry` `main`, where XLA starts. Another function of that name is renamed first."""
    if symbol_name(entry) == "main":
        return
    symbols = host_of(module).ir.SymbolTable
    table, spare = symbols(module.operation), "main"
    while spare in table:
        spare += "_"
    for function, name in [*([(table["main"], spare)] if "main" in table else []), (entry, "main")]:
        symbols.replace_all_symbol_uses(symbol_name(function), name, module.operation)
        symbols.set_symbol_name(function, name)


def portable_artifact(module: Module, target_version: str | None = None) -> bytes:
    """Serializes as VHLO, which has no unit attributes or resources, so the module loses them."""
    stablehlo, ir = default_bindings().stablehlo, host_of(module).ir
    inline_resources(module.operation)
    dropped = set()
    for op in walk(module.operation):
        for name, attribute in attributes_of(op).items():
            # StableHLO's own unit attributes, which have no dialect prefix, become flags in VHLO.
            if isinstance(attribute, ir.UnitAttr) and name != "use_global_device_ids":
                dropped.add(name)
                del op.attributes[name]
    for name in sorted(dropped):
        warnings.warn(f"a portable artifact cannot hold the unit attribute {name!r}: dropped it", stacklevel=2)
    version = target_version or stablehlo.get_current_version()
    with captured_errors(module.context) as errors:
        try:
            return bytes(stablehlo.serialize_portable_artifact(module, version, allow_other_dialects=True))
        except ValueError:
            raise InputError("\n".join([*errors, f"error: cannot write the module as StableHLO {version}"])) from None
