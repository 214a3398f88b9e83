"""The Matrix Market reader against SciPy, on files as people save them, and on damaged files."""

import gzip
import lzma
import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse

pytestmark = pytest.mark.sanitized

BANNER = "%%MatrixMarket matrix coordinate real general\n"
CLEAN = BANNER + "3 3 4\n1 1 1.5e0\n2 2 -2.5e-3\n3 1 4.0e2\n3 3 1.0e-100\n"
CLEAN_VALUES = [[1.5, 0, 0], [0, -2.5e-3, 0], [400, 0, 1e-100]]


class RefusedError(Exception):
    pass


@pytest.fixture
def read(build, run_in_little_memory, tmp_path):
    """Reads a path, or the given contents, within 256 MB. Checks that a matrix comes back sorted and summed."""

    def read(source, kind="matrix"):
        path = source
        if isinstance(source, str | bytes):
            path = tmp_path / "input.mtx"
            path.write_bytes(source.encode() if isinstance(source, str) else source)
        result = run_in_little_memory(build / "bin/sheaf-print-matrix", kind, path)
        if result.returncode == 2:
            raise RefusedError(result.stderr)
        assert result.returncode == 0, result.stderr
        lines = [np.array(line.split(), dtype=float) for line in result.stdout.splitlines()]
        if kind == "vector":
            return lines[0]
        shape, starts, columns = (line.astype(int) for line in lines[:3])
        matrix = scipy.sparse.csr_matrix((lines[3], columns, starts), shape=tuple(shape))
        assert matrix.has_canonical_format
        return matrix

    return read


def dense(matrix):
    return matrix.astype(float).toarray() if scipy.sparse.issparse(matrix) else matrix.astype(float)


def standard_spelling(path):
    """The file without the liberties that older SciPy refuses: blank lines, indentation and a banner with one %."""
    banner, *lines = [line.strip() for line in path.read_text().splitlines() if line.strip()]
    return "\n".join(["%%" + banner.lstrip("%"), *(line for line in lines if line[0] != "%"), ""])


def test_published_forms_read_as_in_scipy(read, shared_data, tmp_path):
    paths = [path for path in sorted(shared_data.glob("mtx-forms/*/*.mtx")) if "vector" not in path.name]
    assert len(paths) > 80
    for path in paths:
        text = standard_spelling(path)
        banner, body = text.split("\n", 1)
        if "complex" in banner:
            with pytest.raises(RefusedError, match=":1: the values are complex"):
                read(path)
            continue
        reference = tmp_path / "reference.mtx"
        reference.write_text(f"{banner.replace('integer', 'real')}\n{body}")
        np.testing.assert_array_equal(read(path).toarray(), dense(scipy.io.mmread(reference)), err_msg=path.name)


@pytest.mark.parametrize("name", ["array", "coordinate", "coordinate_dupes"])
def test_published_vector_objects(read, shared_data, name):
    path = shared_data / f"mtx-forms/nonstandard/fmm_vector_{name}.mtx"
    assert read(path, "vector").tolist() == [101, 202, 0, 404]
    assert read(path).toarray().tolist() == [[101], [202], [0], [404]]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("field", ["real", "integer", "pattern"])
def test_random_coordinate_files(read, tmp_path, seed, symmetry, field):
    random = np.random.default_rng(seed)
    rows = random.integers(1, 30)
    columns = random.integers(1, 30) if symmetry == "general" else rows
    lines = []
    for _ in range(random.integers(1, 200)):
        row, column = random.integers(1, [rows + 1, columns + 1])
        if symmetry != "general":
            row, column = sorted([row, column], reverse=seed % 2 == 0)
        # Multiples of 1/64 add exactly, so the order in which duplicates are summed does not matter.
        number = random.integers(-999, 999)
        lines.append(f"{row} {column} " + {"real": str(number / 64), "integer": str(number), "pattern": ""}[field])
    path = tmp_path / "random.mtx"
    header = [f"%%MatrixMarket matrix coordinate {field} {symmetry}", f"{rows} {columns} {len(lines)}"]
    path.write_text("\n".join([*header, *lines, ""]))
    np.testing.assert_array_equal(read(path).toarray(), dense(scipy.io.mmread(path)))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("symmetry", "sign"), [("general", 0), ("symmetric", 1), ("skew-symmetric", -1)])
def test_random_array_files_keep_every_bit(read, seed, symmetry, sign):
    random = np.random.default_rng(seed)
    shape = (seed + 1, seed + 1 if sign else 4)
    values = random.normal(size=shape) * 10.0 ** random.integers(-300, 300, size=shape)
    if sign:
        values = values + sign * values.T
    first_row = {0: lambda column: 0, 1: lambda column: column, -1: lambda column: column + 1}[sign]
    stored = [f"{value:.17g}\n" for column in range(shape[1]) for value in values[first_row(column) :, column]]
    text = f"%%MatrixMarket matrix array real {symmetry}\n{shape[0]} {shape[1]}\n" + "".join(stored)
    np.testing.assert_array_equal(read(text).toarray(), values)


SAVED_AS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bare cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "upper case": CLEAN.upper(),
    "lower case": CLEAN.lower(),
    "tabs": CLEAN.replace(" ", "\t"),
    "no-break spaces": CLEAN.replace(" ", "\u00a0"),
    "blank lines": "\n" + CLEAN.replace("\n", " \n\n  "),
    "comment lines": CLEAN.replace("\n", "\n% Müller's 100%s\n"),
    "trailing comments": CLEAN.replace("e0\n", "e0 % the first\n"),
    "no last newline": CLEAN.rstrip(),
    "fortran exponents": CLEAN.replace("e0", "D+00").replace("e-3", "d-03").replace("e-100", "-100"),
    "plus signs": CLEAN.replace("1 1 1.5", "+1 +1 +1.5"),
    "indices as reals": CLEAN.replace("3 1 4", "3.000e+00 1.0 4"),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_files_as_people_save_them(read, name):
    assert read(SAVED_AS[name]).toarray().tolist() == CLEAN_VALUES


FAULTS = {
    "empty": ("", "1: the file is empty"),
    "no banner": ("3 3 1\n1 1 1\n", "1: expected a banner"),
    "short banner": ("%%MatrixMarket matrix coordinate real\n", "1: the banner's symmetry is missing"),
    "unknown field": (CLEAN.replace("real", "%s%n"), "1: the banner's field is '%s%n'"),
    "dense pattern": ("%%MatrixMarket matrix array pattern general\n", "1: an array file cannot"),
    "no size": (BANNER + "% nothing\n", "2: the file ends before its size line"),
    "short size": (BANNER + "3 3\n", "2: expected 'rows columns entries'"),
    "negative size": (BANNER + "-3 3 1\n", "2: the row count '-3' is negative"),
    "huge size": (BANNER + "3 99999999999 1\n", "2: the column count 99999999999 is over the limit"),
    "huge and empty": (BANNER + "2000000000 2000000000 1\n1 1 1\n", "2: a 2000000000 x 2000000000 matrix with 1"),
    "huge count": (BANNER + "2000000000 2000000000 2000000000\n1 1 1\n", "3: the file ends after 1 of its"),
    "huge array": ("%%MatrixMarket matrix array real general\n99999 99999\n1\n", "2: a dense 99999 x 99999"),
    "oblong symmetric": (BANNER.replace("general", "symmetric") + "2 3 0\n", "2: a 2 x 3 matrix is not square"),
    "both triangles": (BANNER.replace("general", "symmetric") + "2 2 2\n1 2 5\n2 1 5\n", "4: row 1, column 2 is"),
    "extra entry": (CLEAN + "1 2 3\n", "7: found '1' after the 4 entries"),
    "counted from zero": (CLEAN.replace("1 1 1.5", "0 0 1.5"), "3: the row index 0 is outside 1 to 3; Matrix"),
    "index too large": (CLEAN.replace("3 1 4", "3 4 4"), "5: the column index 4 is outside 1 to 3"),
    "fractional index": (CLEAN.replace("3 1 4", "2.5 1 4"), "5: the row index '2.5' is not a whole number"),
    "imaginary part": (CLEAN.replace("1.5e0", "1.5 2"), "3: expected 'row column value'"),
    "decimal comma": (CLEAN.replace("1.5e0", "1,5"), "3: '1,5' is not a number; use a decimal point"),
    "overflow": (CLEAN.replace("1.5e0", "1e999"), "3: '1e999' is too large"),
    "line count with crlf": (CLEAN.replace("4.0e2", "four").replace("\n", "\r\n"), "5: 'four' is not a number"),
    "utf-16": (CLEAN.encode("utf-16"), "1: the file is UTF-16"),
    "xz": (lzma.compress(CLEAN.encode()), "1: the file is compressed; decompress it first (xz"),
    "gzip": (gzip.compress(CLEAN.encode()), "1: the file is compressed; decompress it first (gzip"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_faults_name_the_file_line_and_cause(read, name):
    contents, message = FAULTS[name]
    with pytest.raises(RefusedError, match=re.escape("input.mtx:" + message)):
        read(contents)


def test_every_truncation_before_the_last_value_is_refused(read):
    for length in range(CLEAN.rindex(" ") + 2):
        with pytest.raises(RefusedError, match=r"input\.mtx:\d+: "):
            read(CLEAN[:length])


def test_one_long_reversed_row_reads_in_linear_time(read):
    count = 500_000
    matrix = read(f"{BANNER}1 {count} {count}\n" + "".join(f"1 {index} {index}\n" for index in range(count, 0, -1)))
    np.testing.assert_array_equal(matrix.data, np.arange(1, count + 1))


def test_vectors_are_columns_or_rows(read):
    assert read("%%MatrixMarket matrix array real general\n1 3\n1\n2\n3\n", "vector").tolist() == [1, 2, 3]
    assert read(BANNER + "3 1 1\n2 1 7\n", "vector").tolist() == [0, 7, 0]
    with pytest.raises(RefusedError, match="2: expected one column or one row, found 3 x 3"):
        read(CLEAN, "vector")
