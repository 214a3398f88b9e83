"""benchmarks/chart.py draws the ratios that are in sheaf-bench's JSON, and no others."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

SCRIPT = Path(__file__).resolve().parent.parent / "benchmarks/chart.py"
TIMES = "\N{MULTIPLICATION SIGN}"
MEASUREMENTS = [
    {"implementation": "sheaf", "seconds": 2, "right": True},
    {"implementation": "sheaf, new values", "seconds": 16},
    {"implementation": "peer 1", "seconds": 9, "right": True},
    {"implementation": "peer 2", "seconds": 8},
    {"implementation": "peer 3", "seconds": 1, "right": False},
    {"implementation": "peer 4", "seconds": 1, "failure": "gave up"},
]


@pytest.fixture
def chart(tmp_path):
    case = {"work": "MatMult", "problem": "p7:8", "measurements": MEASUREMENTS}
    (tmp_path / "made-up.json").write_text(json.dumps({"device": "Abacus", "cases": [case]}))

    def draw(bars):
        (tmp_path / "bars.toml").write_text(bars)
        command = [sys.executable, SCRIPT, tmp_path / "bars.toml", tmp_path / "chart.svg"]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return draw


def test_bars_name_the_hardware_and_the_fastest_right_peer(build, run, chart, tmp_path):
    path = tmp_path / "measured.json"
    run(build / "bin/sheaf-bench", "-spmv", "p7:4", "-sheaf_device", "cpu", "-bandwidth", 10, "-json", path)
    seconds = {
        one["implementation"]: one["seconds"] for one in json.loads(path.read_text())["cases"][0]["measurements"]
    }
    result = chart("""
        [[panel]]
        results = ["made-up.json"]
        bars = [
          {work = "MatMult", problem = "p7:8", peer = "peer *"},
          {work = "MatMult", problem = "p7:8", peer = "peer 2", sheaf = "*new*", label = "<$a$ &>", peer_label = "It"},
        ]
        [[panel]]
        results = ["measured.json"]
        hardware = "One core"
        bars = [{work = "MatMult", problem = "p7:4", peer = "aij"}]
    """)
    assert result.returncode == 0, result.stderr
    texts = {element.text for element in ElementTree.parse(tmp_path / "chart.svg").iterfind(".//{*}text")}
    assert texts >= {"Abacus", "MatMult, p7:8", f"4.0{TIMES} peer 2", "<$a$ &>", f"0.5{TIMES} It", "One core"}
    assert f"{seconds['aij'] / seconds['sheaf']:.1f}{TIMES} aij" in texts


@pytest.mark.parametrize(
    ("bar", "cause"),
    [('problem = "p7:9", peer = "*"', "0 cases of MatMult, p7:9"), ('problem = "p7:8", peer = "peer 3"', "no right")],
)
def test_a_missing_or_wrong_result_is_not_drawn(chart, tmp_path, bar, cause):
    result = chart(f'[[panel]]\nresults = ["made-up.json"]\nbars = [{{work = "MatMult", {bar}}}]')
    assert result.returncode == 1
    assert cause in result.stderr
    assert not (tmp_path / "chart.svg").exists()
