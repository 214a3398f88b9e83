// Batches that are described through the C calls, with the same entries as a list.
#pragma once

#include "tests/plugin/systems.hpp"

namespace sheaf::test {

struct Described {
  Held<Mat> matrix;
  /// Of all ranks.
  Sparse entries;
  /// This rank's, with NaN in the corners of bands.
  Values values;
};

/// Dense, band and CSR members on every rank but the second, all connected and diagonally dominant. The matrix is set
/// up, unless asked not to be, and not filled.
Described describe_batch(unsigned seed, bool symmetric = false, bool set_up = true);

/// Writes device memory, as a program's own kernel would.
void fill_on_device(Mat matrix, const Values& values);

Described filled_batch(unsigned seed, bool symmetric = false);

int matrix_transfers();

}  // namespace sheaf::test
