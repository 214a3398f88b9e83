"""The file readers on seeded mutations of valid files. tests/fuzz/readers.cpp has the properties."""

import pytest

pytestmark = pytest.mark.sanitized

MUTATIONS = {"matrix-market": 3000, "petsc-binary": 2000, "batch-folder": 500, "tuning-table": 10000}


@pytest.mark.parametrize("reader", MUTATIONS)
def test_a_damaged_file_reads_back_or_is_refused_with_its_cause(build, run_in_little_memory, tmp_path, reader):
    count = MUTATIONS[reader]
    result = run_in_little_memory(build / "bin/sheaf-mutate", reader, str(count), tmp_path)
    assert result.returncode == 0, result.stderr
    assert 0.02 * count < int(result.stdout) < 0.98 * count
