"""What each rank sends as ranks are added, counted and not timed."""

import json
import math

import pytest

FEW, MANY = 4, 12
COUNTS = ["messages", "message_bytes", "collectives", "collective_bytes"]


def measure(build, run, path, shape, ranks, *options):
    options += ("-brief", "-sheaf_device", "cpu", "-bandwidth", 10, "-json", path)
    run(build / "bin/sheaf-bench", "-scaling", shape, *options, ranks=ranks)
    return {case["work"]: case["measurements"] for case in json.loads(path.read_text())["cases"]}


def for_each_iteration(measurement, count):
    return measurement[count] / (measurement.get("iterations") or 1)


def test_the_busiest_ranks_traffic_grows_no_faster_than_the_logarithm_of_the_ranks(build, run, tmp_path):
    few, many = (measure(build, run, tmp_path / "a.json", "slabs:12", ranks, "-host_peers", 0) for ranks in (FEW, MANY))
    # That is 2.2, where growth with the ranks gives 3.
    allowed = 1.1 * math.ceil(math.log2(MANY)) / math.log2(FEW)
    grown = {
        (work, count): (before, after)
        for work in few
        for count in COUNTS
        # Each rank along a line solves a share of the reduced systems, and hears from all the others.
        if not ("sheafline" in work and count == "messages")
        if (after := for_each_iteration(many[work][0], count))
        > allowed * (before := for_each_iteration(few[work][0], count))
    }
    assert not grown
    product = many["MatMult"][0]
    assert [product[count] for count in COUNTS] == [4, 4 * 12 * 12 * 8, 0, 0]


@pytest.mark.parametrize(("shape", "ranks"), [("strong:8", 1), ("weak:6", 2)])
def test_results_are_checked_and_petsc_is_counted_too(build, run, tmp_path, shape, ranks):
    cases = measure(build, run, tmp_path / "a.json", shape, ranks)
    assert all(measurements[0]["right"] for work, measurements in cases.items() if work.endswith("solve"))
    own, peer = cases["MatMult"]
    assert own["message_bytes"] == peer["message_bytes"] == (ranks - 1) * 2 * 6 * 6 * 8
