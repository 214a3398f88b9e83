"""sheaf-tune: the tables that it writes and keeps, never which launch wins."""

import re
import subprocess

import pytest

QUICK = ["-sheaf_device", "cpu", "-count", "16"]


@pytest.fixture
def tune(build, tmp_path):
    def run_tune(*args, check=True):
        command = [str(word) for word in (build / "bin/sheaf-tune", *args)]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False)
        assert (result.returncode == 0) == check, result.stdout + result.stderr
        return result

    return run_tune


@pytest.fixture
def heading(tune, tmp_path):
    """The first lines of a table for this CPU."""
    tune(*QUICK, "-kernels", "lu", "-sizes", 1, "-output", "probe")
    lines = (tmp_path / "probe").read_text().splitlines(keepends=True)
    (tmp_path / "probe").unlink()
    return "".join(lines[:2])


def launch_for(path, kernel, number_type, size):
    """What docs/tuning.md says that a table gives."""
    rows = (line.split() for line in path.read_text().splitlines())
    launches = {int(row[2]): " ".join(row[3:]) for row in rows if row[:2] == [kernel, number_type]}
    limits = [limit for limit in launches if limit >= size]
    return launches[min(limits)] if limits else "default"


@pytest.mark.device
def test_the_table_holds_what_was_reported_for_every_kernel(tune, tmp_path):
    output = tune("-sizes", 4, "-count", 3, "-verbose").stdout
    (path,) = (tmp_path / "configs/tuning").iterdir()
    assert re.fullmatch(r"[a-z0-9-]+\.txt", path.name)
    findings = re.findall(r"^(\w+) double (\d)\.\.4: ([\w ]+)", output, re.MULTILINE)
    kernels = {"lu", "solve", "trsm", "gemm", "cholesky", "qr", "qr_solve", "band", "band_solve"}
    assert {kernel for kernel, _, _ in findings} >= kernels
    for kernel, lowest, launch in findings:
        row = " ".join(re.findall(r"\d+|default", launch))
        assert [launch_for(path, kernel, "double", size) for size in (int(lowest), 4)] == [row, row]
        assert len(set(re.findall(rf"^  {kernel} double 4, lanes.*:", output, re.MULTILINE))) > 2


def test_progress_goes_to_standard_error(tune):
    result = tune(*QUICK, "-kernels", "lu", "-types", "float,double", "-sizes", "2,3")
    steps = re.findall(r"^\[(\d) of 4, at \d+ s\] lu (\w+ \d)$", result.stderr, re.MULTILINE)
    assert steps == [("1", "float 2"), ("2", "float 3"), ("3", "double 2"), ("4", "double 3")]
    assert " of 4" not in result.stdout


def test_sizes_that_were_not_measured_keep_their_launches(tune, heading, tmp_path):
    path = tmp_path / "table.txt"
    path.write_text(heading + "lu float 5 DEFAULT\nlu float 100 1 64 999 # by hand\nqr double 9 2 4 8\n")
    tune(*QUICK, "-kernels", "lu,gemm", "-types", "float,complex_double", "-sizes", 12, "-output", path)
    launches = [launch_for(path, "lu", "float", size) for size in (5, 6, 10, 13, 100, 101)]
    assert launches == ["default", *4 * ["1 64 999"], "default"]
    assert launch_for(path, "lu", "float", 12) != "1 64 999"
    assert launch_for(path, "qr", "double", 9) == "2 4 8"
    assert "\ngemm complex_double 12 " in path.read_text()
    assert [launch_for(path, "gemm", "complex_double", size) for size in (0, 8, 13)] == 3 * ["default"]
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "row", ["lu double 8 fastest", "lu double 8 default 4", "lu double default", "lu double 8 4 4"]
)
def test_a_broken_table_is_named_and_left_alone(tune, heading, tmp_path, row):
    path = tmp_path / "table.txt"
    path.write_text(heading + row)
    assert "table.txt:3: a row is" in tune(*QUICK, "-output", path, check=False).stderr
    assert path.read_text() == heading + row


def test_another_devices_table_is_left_alone(tune, tmp_path):
    path = tmp_path / "table.txt"
    path.write_text("format 1\ndevice Abacus\n")
    assert "is for 'Abacus'" in tune(*QUICK, "-output", path, check=False).stderr
    assert path.read_text() == "format 1\ndevice Abacus\n"


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["-kernels", "svd"], "no kernel called 'svd'"),
        (["-types", "half"], "no type called 'half'"),
        (["-sizes", "8,0"], "-sizes takes numbers from 1"),
        (["-sizes"], "-sizes needs a value"),
        (["-fast"], "no option '-fast'"),
        (["-output", "file/table.txt"], "file/table.txt"),
    ],
)
def test_a_bad_argument_is_named_before_any_work(tune, tmp_path, args, cause):
    (tmp_path / "file").touch()
    result = tune(*QUICK, *args, check=False)
    assert cause in result.stderr
    assert result.stdout == ""
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]
