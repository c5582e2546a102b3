"""A seeded sample of the faults that `bench/mutation.py` plants in the output of the lowerings."""

import collections
import importlib
import itertools

from support import EXAMPLES, ROOT

RUNS = {
    "gather_2": "--lower-gather=strategy=embedding",
    "accumulate_right": "--lower-scatter=strategy=onehot",
    "remainder": "--decompose-fmod",
    "scan_sum": "--raise-scan",
}


def test_a_sample_of_mutants_is_caught(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    mutation = importlib.import_module("mutation")
    runs = [[str(EXAMPLES / f"{name}.mlir"), flag, "--verify"] for name, flag in RUNS.items()]
    mutants = itertools.islice(mutation.sample(mutation.verified_rewrites(runs), seed=0), 24)
    fates = collections.defaultdict(list)
    for _, fate, description in mutation.fates(mutants, longer=2):
        fates[fate].append(description)
    assert not fates["missed"]
    assert len(fates["caught"]) >= 12, fates["equal"]  # About a quarter of all mutants are equal.
