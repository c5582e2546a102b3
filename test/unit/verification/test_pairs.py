"""Pairs of functions that differ in one hard-to-hit way, and pairs that only seem to."""

import re

import pytest

from shlo_passes.toolchain.reading import read_module
from shlo_passes.toolchain.source import source_from
from shlo_passes.verification.modules import compare_modules
from shlo_passes.verification.settings import Settings


def gather(result, table, indices, types, more=""):
    return f"""{result} = "stablehlo.gather"({table}, {indices}) <{{slice_sizes = array<i64: 1>, {more}
      dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>
    }}> : {types}\n"""


def scatter(indices, combine="%new", more="", operand="%t", result="%r"):
    combined = "" if combine == "%new" else f"%c = stablehlo.{combine} %old, %new : <f32>"
    return f"""{result} = "stablehlo.scatter"({operand}, {indices}, %u) <{{{more}
      scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], scatter_dims_to_operand_dims = [0],
                                                     index_vector_dim = 1>}}> ({{
      ^bb0(%old: <f32>, %new: <f32>): {combined}
        stablehlo.return {"%c" if combined else "%new"} : <f32>
    }}) : (<900xf32>, <3xi32>, <3x2xf32>) -> <900xf32>\n"""


def constant(name, value, type_):
    return f"{name} = stablehlo.constant dense<{value}> : {type_}\n"


def special_case(value, type_):
    """%r is %x, except at one value."""
    return f"""{constant("%k", value, type_)} %n = stablehlo.negate %x : {type_}
      %is = stablehlo.compare EQ, %x, %k : ({type_}, {type_}) -> <i1>
      %r = stablehlo.select %is, %n, %x : <i1>, {type_}"""


def halving_loop(step):
    """Never ends for an infinity."""
    return f"""{constant("%one", 1.0, "<f32>")} {constant("%two", 2.0, "<f32>")} {constant("%half", 0.5, "<f32>")}
      %r = stablehlo.while(%v = %x) : <f32> cond {{
        %go = stablehlo.compare GT, %v, %one : (<f32>, <f32>) -> <i1>  stablehlo.return %go : <i1>
      }} do {{ %w = {step} : <f32>  stablehlo.return %w : <f32> }}"""


def same(type_):
    return f"%r = stablehlo.convert %x : {type_}"


def there_and_back(type_, other):
    return f"%a = stablehlo.convert %x : ({type_}) -> {other}  %r = stablehlo.convert %a : ({other}) -> {type_}"


WRITE = "(%t: <900xf32>, %i: <3xi32>, %u: <3x2xf32>) -> <900xf32>"
READ, READ_TYPES = "(%t: <900xf32>, %i: <3xi32>) -> <3xf32>", "(<900xf32>, <3xi32>) -> <3xf32>"
FLOATS, INTEGERS = "(%x: <f32>, %y: <f32>) -> <f32>", "(%x: <4xi32>, %y: <4xi32>) -> <4xi32>"
REVERSED = "%j = stablehlo.reverse %i, dims = [0] : <3xi32>  %v = stablehlo.reverse %u, dims = [0] : <3x2xf32>\n"
SHORT_REMAINDER = """%q = stablehlo.divide %x, %y : <4xi32>  %m = stablehlo.multiply %q, %y : <4xi32>
  %d = stablehlo.subtract %x, %m : <4xi32>\n"""
IS_THREE = f"""{constant("%k", 3, "<4xi32>")} %e = stablehlo.compare EQ, %d, %k : (<4xi32>, <4xi32>) -> <4xi1>
  %r = stablehlo.convert %e : (<4xi1>) -> <4xi32>"""


def guarded_division(fallback):
    return f"""{constant("%z", 0, "<4xi32>")} {constant("%k", fallback, "<4xi32>")}
      %q = stablehlo.divide %x, %y : <4xi32>  %e = stablehlo.compare EQ, %y, %z : (<4xi32>, <4xi32>) -> <4xi1>
      %r = stablehlo.select %e, %k, %q : <4xi1>, <4xi32>"""


def less(order):
    return f"%r = stablehlo.compare LT, %x, %y, {order} : (<f32>, <f32>) -> <i1>"


def running_sum(operand, is_reverse):
    return f"""{constant("%z", 0, "<i32>")}
      %s:2 = "chlo.scan"({operand}, %z) <{{dimension = 0, is_reverse = {is_reverse},
        operandSegmentSizes = array<i32: 1, 1>, resultSegmentSizes = array<i32: 1, 1>}}> ({{
      ^bb0(%a: <i32>, %h: <i32>): %n = stablehlo.add %a, %h : <i32>  stablehlo.return %n, %n : <i32>, <i32>
    }}) : (<4xi32>, <i32>) -> (<4xi32>, <i32>)\n"""


# The signature, then the two bodies. Each defines %r, and `<...>` is a tensor type.
DIFFERENT = {
    "one_integer": ("(%x: <i32>) -> <i32>", same("<i32>"), special_case(123456789, "<i32>")),
    "one_float": ("(%x: <f32>) -> <f32>", same("<f32>"), special_case(1234.567, "<f32>")),
    "one_bf16": ("(%x: <bf16>) -> <bf16>", same("<bf16>"), special_case(1232.0, "<bf16>")),
    "integers_through_floats": ("(%x: <i32>) -> <i32>", same("<i32>"), there_and_back("<i32>", "<f32>")),
    "narrowed": ("(%x: <ui64>) -> <ui64>", same("<ui64>"), there_and_back("<ui64>", "<ui32>")),
    "narrow_floats": ("(%x: <f8E5M2>) -> <f8E5M2>", same("<f8E5M2>"), there_and_back("<f8E5M2>", "<f8E4M3FN>")),
    "narrow_integers": ("(%x: <i4>) -> <i4>", same("<i4>"), there_and_back("<i4>", "<i2>")),
    "imaginary_part": (
        "(%x: <complex<f32>>) -> <complex<f32>>",
        same("<complex<f32>>"),
        there_and_back("<complex<f32>>", "<f32>"),
    ),
    "nan_in_maximum": (
        FLOATS,
        "%r = stablehlo.maximum %x, %y : <f32>",
        "%g = stablehlo.compare GT, %x, %y : (<f32>, <f32>) -> <i1>  %r = stablehlo.select %g, %x, %y : <i1>, <f32>",
    ),
    "total_order": ("(%x: <f32>, %y: <f32>) -> <i1>", less("TOTALORDER"), less("FLOAT")),
    "ties": (FLOATS, "%r = stablehlo.round_nearest_even %x : <f32>", "%r = stablehlo.round_nearest_afz %x : <f32>"),
    "infinity_less_itself": (FLOATS, "%r = stablehlo.subtract %x, %x : <f32>", constant("%r", 0.0, "<f32>")),
    "reassociated": (
        FLOATS,
        "%a = stablehlo.add %x, %y : <f32>  %r = stablehlo.add %a, %y : <f32>",
        "%a = stablehlo.add %y, %y : <f32>  %r = stablehlo.add %x, %a : <f32>",
    ),
    "equal_operands": (
        "(%x: <i64>, %y: <i64>) -> <i1>",
        "%r = stablehlo.compare LT, %x, %y : (<i64>, <i64>) -> <i1>",
        "%r = stablehlo.compare LE, %x, %y : (<i64>, <i64>) -> <i1>",
    ),
    "guard_of_a_division": (INTEGERS, guarded_division(0), guarded_division(1)),
    "dropped_guard_of_a_division": (INTEGERS, guarded_division(-1), "%r = stablehlo.divide %x, %y : <4xi32>"),
    "negative_index": (
        READ,
        gather("%r", "%t", "%i", READ_TYPES),
        "%j = stablehlo.abs %i : <3xi32>" + gather("%r", "%t", "%j", READ_TYPES),
    ),
    "narrowed_index": (
        READ,
        gather("%r", "%t", "%i", READ_TYPES),
        "%j = stablehlo.convert %i : (<3xi32>) -> <3xi16>" + gather("%r", "%t", "%j", READ_TYPES.replace("i32", "i16")),
    ),
    "new_promise_of_order": (
        READ,
        gather("%r", "%t", "%i", READ_TYPES),
        gather("%r", "%t", "%i", READ_TYPES, "indices_are_sorted = true,"),
    ),
    "new_promise_of_uniqueness": (WRITE, scatter("%i", "add"), scatter("%i", "add", "unique_indices = true,")),
    "fault_behind_a_promise": (
        WRITE,
        scatter("%i", "add", "unique_indices = true, indices_are_sorted = true,"),
        scatter("%i", "maximum"),
    ),
    "first_write_wins": (WRITE, scatter("%i"), REVERSED + scatter("%j").replace("%u", "%v")),
    "overhanging_window": (
        WRITE,
        scatter("%i"),
        f"""{constant("%last", 899, "<3xi32>")} {constant("%far", 5000, "<3xi32>")}
        %e = stablehlo.compare EQ, %i, %last : (<3xi32>, <3xi32>) -> <3xi1>
        %j = stablehlo.select %e, %far, %i : <3xi1>, <3xi32>"""
        + scatter("%j"),
    ),
    "scatter_in_place": (
        WRITE,
        scatter("%i", result="%s") + "%r = stablehlo.maximum %s, %t : <900xf32>",
        scatter("%i", result="%s") + "%r = stablehlo.maximum %s, %s : <900xf32>",
    ),
    "loop_of_unknown_length": (FLOATS, halving_loop("stablehlo.divide %v, %two"), same("<f32>")),
    "dynamic_sizes": (
        "(%x: <?x?xf32>) -> <i32>",
        "%r = stablehlo.get_dimension_size %x, dim = 0 : (<?x?xf32>) -> <i32>",
        "%r = stablehlo.get_dimension_size %x, dim = 1 : (<?x?xf32>) -> <i32>",
    ),
    "resource": (
        "() -> <2xi8>",
        "%r = stablehlo.constant dense_resource<one_two> : <2xi8>",
        constant("%r", [1, 3], "<2xi8>"),
    ),
}

ALIKE = {
    "division_by_zero": (INTEGERS, "%r = stablehlo.remainder %x, %y : <4xi32>", SHORT_REMAINDER.replace("%d", "%r")),
    "test_of_an_open_result": (
        INTEGERS,
        "%d = stablehlo.remainder %x, %y : <4xi32>" + IS_THREE,
        SHORT_REMAINDER + IS_THREE,
    ),
    "least_over_minus_one": (
        INTEGERS,
        "%r = stablehlo.negate %x : <4xi32>",
        constant("%k", -1, "<4xi32>") + "%r = stablehlo.divide %x, %k : <4xi32>",
    ),
    "conversion_out_of_range": (
        "(%x: <f32>) -> <i8>",
        "%r = stablehlo.convert %x : (<f32>) -> <i8>",
        "%a = stablehlo.convert %x : (<f32>) -> <i32>  %r = stablehlo.convert %a : (<i32>) -> <i8>",
    ),
    "broken_promise": (
        WRITE,
        scatter("%i", more="unique_indices = true,"),
        REVERSED + scatter("%j").replace("%u", "%v"),
    ),
    "unsigned_index": (
        "(%t: <256xf32>, %i: <ui8>) -> <1xf32>",
        "%r = stablehlo.dynamic_slice %t, %i, sizes = [1] : (<256xf32>, <ui8>) -> <1xf32>",
        """%j = stablehlo.convert %i : (<ui8>) -> <i32>
        %r = stablehlo.dynamic_slice %t, %j, sizes = [1] : (<256xf32>, <i32>) -> <1xf32>""",
    ),
    "operand_of_a_scatter_read_later": (
        WRITE,
        scatter("%i", result="%s") + "%n = stablehlo.negate %t : <900xf32>  %r = stablehlo.add %s, %n : <900xf32>",
        "%n = stablehlo.negate %t : <900xf32>" + scatter("%i", result="%s") + "%r = stablehlo.add %s, %n : <900xf32>",
    ),
    "other_nan": ("() -> <f32>", constant("%r", "0x7FC00000", "<f32>"), constant("%r", "0xFFC00001", "<f32>")),
    "chlo_and_complex": (
        "(%x: <2xcomplex<f64>>) -> <2xcomplex<f64>>",
        "%r = chlo.conj %x : <2xcomplex<f64>> -> <2xcomplex<f64>>",
        """%a = stablehlo.real %x : (<2xcomplex<f64>>) -> <2xf64>
        %b = stablehlo.imag %x : (<2xcomplex<f64>>) -> <2xf64>
        %n = stablehlo.negate %b : <2xf64>  %r = stablehlo.complex %a, %n : <2xcomplex<f64>>""",
    ),
    "shardings": (
        "(%x: <4xbf16>) -> <4xbf16>",
        '%r = sdy.sharding_constraint %x <@mesh, [{"x"}]> : <4xbf16>',
        '%r = stablehlo.custom_call @Sharding(%x) {mhlo.sharding = "{replicated}"} : (<4xbf16>) -> <4xbf16>',
    ),
    "resource": (
        "() -> <2xi8>",
        "%r = stablehlo.constant dense_resource<one_two> : <2xi8>",
        "%r = arith.constant dense<[1, 2]> : <2xi8>",
    ),
    "reverse_scan": (
        INTEGERS,
        running_sum("%x", "true") + "%r = stablehlo.convert %s#0 : <4xi32>",
        "%v = stablehlo.reverse %x, dims = [0] : <4xi32>"
        + running_sum("%v", "false")
        + "%r = stablehlo.reverse %s#0, dims = [0] : <4xi32>",
    ),
    "empty": ("(%x: <0x3xbf16>) -> <0x3xbf16>", same("<0x3xbf16>"), "%r = stablehlo.negate %x : <0x3xbf16>"),
    "loop_that_may_not_end": (
        FLOATS,
        halving_loop("stablehlo.divide %v, %two"),
        halving_loop("stablehlo.multiply %v, %half"),
    ),
    "dynamic_size_tied_to_a_static_one": (
        "(%x: <?x?xf32>, %y: <9x11xf32>) -> <?x?xf32>",
        "%r = stablehlo.add %x, %y : (<?x?xf32>, <9x11xf32>) -> <?x?xf32>",
        "%r = stablehlo.add %y, %x : (<9x11xf32>, <?x?xf32>) -> <?x?xf32>",
    ),
}


def module_of(pairs, side):
    functions = [
        f"func.func @{name}{signature} {{ {bodies[side]}\n return %r : {signature.partition('-> ')[2]} }}"
        for name, (signature, *bodies) in pairs.items()
    ]
    text = re.sub(r"(?<![\w>])<(?=([\d?]+x)*(u?i\d|b?f\d|complex))", "tensor<", "\n".join(functions))
    resources = '{-# dialect_resources: { builtin: { one_two: "0x010000000102" } } #-}'
    return read_module(source_from(f'module {{ sdy.mesh @mesh = <["x"=2]> {text} }} {resources}'))


def checks_of(pairs, seed=0):
    verdict = compare_modules(module_of(pairs, 0), module_of(pairs, 1), Settings(seed=seed))
    return {check.function: check for check in verdict.checks}


@pytest.fixture(scope="module")
def different():
    return checks_of(DIFFERENT)


@pytest.fixture(scope="module")
def alike():
    return checks_of(ALIKE)


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_difference_is_found(different, name):
    assert different[name].finding.outcome == "differs", different[name].finding


@pytest.mark.parametrize("name", ALIKE)
def test_no_false_alarm(alike, name):
    assert alike[name].finding.outcome == "agrees", alike[name].lines()


def test_a_counter_example_is_simplified(different):
    assert abs(different["integers_through_floats"].finding.difference.inputs[0]) < 2**26
    table, indices = different["negative_index"].finding.difference.inputs
    assert sorted(indices)[1:] == [0, 0]
    assert table[table != 0].tolist() == [1]


def test_a_large_pair_that_differs_only_in_subnormals():
    floats = "<50000xf32>"
    flushed = f"""%a = stablehlo.abs %x : {floats} {constant("%least", "0x00800000", floats)}
      %small = stablehlo.compare LT, %a, %least : ({floats}, {floats}) -> <50000xi1>
      %z = stablehlo.multiply %x, %a : {floats}  %r = stablehlo.select %small, %z, %x : <50000xi1>, {floats}"""
    [check] = checks_of({"flush": (f"(%x: {floats}) -> {floats}", same(floats), flushed)}).values()
    assert (check.finding.outcome, check.finding.engine) == ("differs", "interpreter")
