#include "solvers/block_rows.hpp"

#include <limits>

#include "kernels/backend/error.hpp"

namespace sheaf {

void check_agreement(const Communicator& ranks, std::vector<Offset> values, const std::string& what) {
  const std::vector<Offset> own = values;
  ranks.maximum(values);
  if (ranks.any(values != own)) reject("the ranks differ in " + what);
}

void check_shape(const BlockRows& matrix, const std::string& purpose) {
  const std::string size = std::to_string(matrix.block_size);
  if (matrix.block_size < 1) reject("the block size must be at least 1, not " + size);
  if (matrix.tile != 1 && matrix.tile != matrix.block_size) {
    reject("tiles of " + std::to_string(matrix.tile) + " rows do not suit a block size of " + size);
  }
  check_square(matrix.stored, purpose);
  const Index rows = narrow(Offset{matrix.stored.owned.rows} * matrix.tile, "rows");
  if (rows % matrix.block_size != 0) {
    reject("the block size " + size + " does not divide the " + std::to_string(rows) + " rows of a rank");
  }
}

PatternKey check_and_identify(const Communicator& ranks, const BlockRows& matrix, const std::string& purpose) {
  PatternKey key;
  ranks.together([&] {
    check_shape(matrix, purpose);
    key = {pattern_fingerprint(matrix.stored), matrix.block_size, matrix.tile};
  });
  return key;
}

void check_relaxation(int sweeps, Scalar omega, const std::string& purpose) {
  if (sweeps < 1) reject(purpose + " needs at least 1 sweep, not " + std::to_string(sweeps));
  if (!(omega > 0 && omega < 2))
    reject(purpose + " needs an omega strictly between 0 and 2, not " + std::to_string(omega));
}

Offset lowest_row(const Communicator& ranks, Offset first_row, Index row) {
  constexpr Offset none = std::numeric_limits<Offset>::min();
  Offset negated = row < 0 ? none : -(first_row + row);
  ranks.maximum({&negated, 1});
  return negated == none ? -1 : -negated;
}

}  // namespace sheaf
