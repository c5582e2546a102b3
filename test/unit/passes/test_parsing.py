"""Pipelines and options, from text."""

from typing import Literal

import pytest

from shlo_passes import Pass, UsageError, option, register
from shlo_passes.pipeline import registry
from shlo_passes.pipeline.native import NativePass
from shlo_passes.pipeline.parsing import parse_pipeline


@pytest.fixture
def sample():
    @register("sample")
    class Sample(Pass):
        max_size: int = option(4, "")
        scale: float = option(1.0, "")
        strict: bool = option(False, "")
        label: str = option("", "")
        ops: tuple[Literal["add", "and"], ...] = option((), "")

    yield Sample
    del registry._passes["sample"]


def test_every_kind_of_option(sample):
    steps = parse_pipeline('sample{max-size=9 scale=0.5 strict label="a, {b" ops=add,and},sample')
    assert steps == [sample(max_size=9, scale=0.5, strict=True, label="a, {b", ops=("add", "and")), sample()]


def test_wrappers_and_nesting(sample):
    steps = parse_pipeline(" builtin.module( func.func(cse, sample) , canonicalize{top-down=false} ) ")
    assert steps == [NativePass("cse", "", ("func.func",)), sample(), NativePass("canonicalize", "top-down=false")]
    assert parse_pipeline("") == parse_pipeline("builtin.module()") == []


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("simple", "unknown pass 'simple'; did you mean 'sample'"),
        ("canonicalise", "did you mean 'canonicalize'"),
        ("sample{max_size=1}", "unknown option 'max_size'; did you mean 'max-size'"),
        ("sample{max-size=big}", "'big' is not a valid int"),
        ("sample{max-size}", "needs a value"),
        ("sample{strict=yes}", "not one of true|false"),
        ("sample{ops=add,ant}", "did you mean 'and'"),
        ("sample{scale=1 scale=2}", "given twice"),
        ("sample{label='x}", "closing quotation"),
        ("cse{colour=red}", "no such option colour"),
        ("sample{strict", "missing '}'"),
        ("builtin.module(sample", r"missing '\)'"),
        ("sample)", "expected a comma"),
        ("sample cse", "expected a comma"),
        ("sample,,cse", "expected a pass name"),
    ],
)
def test_mistakes(sample, pipeline, message):
    with pytest.raises(UsageError, match=message):
        parse_pipeline(pipeline)


@pytest.mark.parametrize("name", ["raise-scan", "Has Spaces"])
def test_a_taken_or_malformed_name_is_refused(name):
    with pytest.raises(UsageError, match=name):
        register(name)(type("Mine", (Pass,), {}))
