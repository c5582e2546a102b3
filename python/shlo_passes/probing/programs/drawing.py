"""Makes the program of a seed."""

import random

import jax

from shlo_passes.probing.cases import Case, entry_of, set_signature
from shlo_passes.probing.programs import arithmetic, control, indexing, layers, layout  # noqa: F401
from shlo_passes.probing.programs.scope import ARGUMENT_MARK, Scope, Traced
from shlo_patterns.core.host import Module
from shlo_patterns.core.walking import body_of, terminator_of

_ONE_EXTREME_IN = 7


def draw_program(seed: int) -> Case:
    """The same seed gives the same program and inputs, for as long as we and JAX keep our versions."""
    choices = random.Random(seed)
    s = Scope(choices, has_special_values=choices.random() < 0.15, has_64_bits=choices.random() < 0.06)
    s.common_size = s.one_of(2, 3, 4) if s.chance(0.25) else None
    if seed % _ONE_EXTREME_IN == 0:
        s.is_extreme = s.has_special_values = True

    def main() -> list[Traced]:
        s.values.append(s.argument(s.array(s.shape(), s.dtype())))
        last = s.grow(s.between(2, 7))
        # The others may repeat the last, or be an argument.
        return [last, *(s.one_of(*s.values[s.chance(0.9) - len(s.values) :]) for _ in range(s.one_of(0, 1, 1, 2, 3)))]

    with jax.enable_x64(s.has_64_bits):
        module = jax.jit(main).trace().lower(lowering_platforms=("cpu",)).compiler_ir()
    return _with_arguments(module, s)


def _with_arguments(module: Module, s: Scope) -> Case:
    """Turns the marks into arguments. JAX removes what is unused, so a result is dropped here at times."""
    main = entry_of(module)
    marks = [op for op in body_of(main) if str(getattr(op, "call_target_name", "")) == f'"{ARGUMENT_MARK}"']
    inputs = [s.inputs[op.attributes["mhlo.backend_config"]["number"].value] for op in marks]
    for op in marks:
        op.result.replace_all_uses_with(body_of(main).add_argument(op.result.type, op.location))
        op.erase()
    results = list(terminator_of(body_of(main)).operands)
    set_signature(main, results[1:] if len(results) > 1 and s.chance(0.1) else results)
    return Case(str(module), inputs)
