#include "solvers/natural_sor_kernels.hpp"

#include <cmath>
#include <limits>

#include "kernels/backend/atomics.hpp"
#include "kernels/dense/member/lu.hpp"

namespace sheaf {
namespace {

constexpr Index no_row = std::numeric_limits<Index>::max();
constexpr Scalar infinity = std::numeric_limits<Scalar>::infinity();

Index row_or_none(Index row) { return row == no_row ? -1 : row; }

/// Inverts one block whose diagonal is in place, and says whether it is regular.
SHEAF_INLINE bool invert(const SorBlocks& blocks, const BlockInversion& job, RowRange block) {
  const int size = block.count;
  if (size == 1) {
    const Scalar pivot = job.diagonal[block.first] + job.shift;
    job.weights[block.first] = job.omega / pivot;
    return pivot != 0 && !(std::fabs(pivot) < job.least_pivot);
  }
  Scalar factor_values[max_sor_block * max_sor_block];
  Scalar inverse_values[max_sor_block * max_sor_block];
  Index exchanges[max_sor_block];
  const dense::MatrixView<Scalar> factors{factor_values, size, size};
  const dense::MatrixView<Scalar> inverse{inverse_values, size, size};
  const dense::Pivots pivots{exchanges, size, 1};
  for (int j = 0; j < size; ++j) {
    for (int i = 0; i < size; ++i) factors(i, j) = job.diagonal[blocks.at(block.first + i, j)];
    factors(j, j) += job.shift;
  }
  const bool is_regular = dense::factor_lu(dense::Serial{}, factors, pivots) == 0;
  dense::invert_lu(dense::Serial{}, factors, pivots, inverse);
  for (int j = 0; j < size; ++j) {
    for (int i = 0; i < size; ++i) {
      job.weights[blocks.at(block.first + i, j)] = is_regular ? job.omega * inverse(i, j) : infinity;
    }
  }
  return is_regular;
}

/// A row's entries on one side of its block.
SHEAF_INLINE RowRange entries_beside(const DeviceCsrView& matrix, RowRange block, Index row, dense::Triangle side) {
  if (side == dense::Triangle::lower) {
    return {matrix.row_starts[row], matrix.first_from(row, block.first) - matrix.row_starts[row]};
  }
  const Index first = matrix.first_from(row, block.first + block.count);
  return {first, matrix.row_starts[row + 1] - first};
}

SHEAF_INLINE Scalar value_of(const VectorSum& sum, Index row) {
  Scalar value = sum.b[row];
  if (sum.product != nullptr) value -= sum.product[row];
  if (sum.shift != 0) value -= sum.shift * sum.x[row];
  return value;
}

}  // namespace

Index first_unlike_row(Backend /*tag*/, Device& device, const DeviceCsrView& pattern, SorBlocks blocks) {
  const Array<Index> answer(device, "sheaf::natural_sor::unlike", std::vector<Index>{no_row});
  Index* const first_unlike = answer.data();
  const DeviceCsrView given = pattern;
  backend::for_each_task(
      device, "sheaf::natural_sor::check_blocks", blocks.rows, SHEAF_LAMBDA(Offset item) {
        const auto row = static_cast<Index>(item);
        const Index model = blocks.of(row).first;
        bool is_like = given.length(row) == given.length(model);
        for (Index k = 0; is_like && row != model && k < given.length(row); ++k) {
          is_like =
              given.column_indices[given.row_starts[row] + k] == given.column_indices[given.row_starts[model] + k];
        }
        if (!is_like) lower_atomically(first_unlike, row);
      });
  return row_or_none(answer.to_host()[0]);
}

SorFaults invert_sor_blocks(Backend /*tag*/, Device& device, const DeviceCsrView& matrix, SorBlocks blocks,
                            BlockInversion job) {
  // The last singular row is negated, so that all three are minima.
  const Array<Index> answers(device, "sheaf::natural_sor::faults", std::vector<Index>{no_row, no_row, 1});
  Index* const faults = answers.data();
  const DeviceCsrView given = matrix;
  backend::for_each_task(
      device, "sheaf::natural_sor::invert", blocks.rows, SHEAF_LAMBDA(Offset item) {
        const RowRange block = blocks.of(static_cast<Index>(item));
        if (block.first != item) return;
        for (int j = 0; j < block.count; ++j) {
          const Index entry = given.find(block.first, block.first + j);
          if (entry < 0) lower_atomically(faults, block.first + j);
          const Index place = entry - given.row_starts[block.first];
          for (Index row = block.first; row < block.first + block.count; ++row) {
            job.diagonal[blocks.at(row, j)] = entry < 0 ? 0 : given.values[given.row_starts[row] + place];
          }
        }
        if (invert(blocks, job, block)) return;
        lower_atomically(faults + 1, block.first);
        lower_atomically(faults + 2, -block.first);
      });
  const std::vector<Index> found = answers.to_host();
  return {row_or_none(found[0]), row_or_none(found[1]), -found[2]};
}

DeviceCsr beside_blocks(Backend tag, Device& device, const DeviceCsrView& matrix, SorBlocks blocks,
                        dense::Triangle side, const Scalar* weights) {
  Array<Index> row_starts(device, "sheaf::natural_sor::starts", std::size_t(blocks.rows) + 1);
  Index* const starts = row_starts.data();
  const DeviceCsrView given = matrix;
  backend::for_each_task(
      device, "sheaf::natural_sor::count", blocks.rows, SHEAF_LAMBDA(Offset item) {
        const auto row = static_cast<Index>(item);
        starts[row] = entries_beside(given, blocks.of(row), row, side).count;
      });
  const Index entries = count_to_starts(tag, device, starts, blocks.rows, "entries of a triangle");
  Array<Index> column_indices(device, "sheaf::natural_sor::columns", entries);
  Array<Scalar> entry_values(device, "sheaf::natural_sor::values", entries);
  Index* const columns = column_indices.data();
  Scalar* const values = entry_values.data();
  backend::for_each_task(
      device, "sheaf::natural_sor::weigh", blocks.rows, SHEAF_LAMBDA(Offset item) {
        const auto row = static_cast<Index>(item);
        const RowRange block = blocks.of(row);
        const Index count = starts[row + 1] - starts[row];
        const Index skipped = side == dense::Triangle::lower ? 0 : given.length(row) - count;
        for (Index k = 0; k < count; ++k) {
          const Index entry = given.row_starts[row] + skipped + k;
          Scalar sum = weights != nullptr ? 0 : given.values[entry];
          for (int j = 0; weights != nullptr && j < block.count; ++j) {
            sum += weights[blocks.at(row, j)] * given.values[given.row_starts[block.first + j] + skipped + k];
          }
          columns[starts[row] + k] = given.column_indices[entry];
          values[starts[row] + k] = sum;
        }
      });
  return {blocks.rows, std::move(row_starts), std::move(column_indices), std::move(entry_values)};
}

void multiply_sor_blocks(Backend /*tag*/, Device& device, SorBlocks blocks, BlockProduct job) {
  backend::for_each_task(
      device, "sheaf::natural_sor::multiply", blocks.rows, SHEAF_LAMBDA(Offset item) {
        const auto row = static_cast<Index>(item);
        const RowRange block = blocks.of(row);
        Scalar sum = 0;
        for (int j = 0; j < block.count; ++j)
          sum += job.values[blocks.at(row, j)] * value_of(job.input, block.first + j);
        sum *= job.scale;
        if (job.addend != nullptr) sum += job.addend[row];
        if (job.extra.rows > 0) {
          for (Index k = job.extra.row_starts[row]; k < job.extra.row_starts[row + 1]; ++k) {
            sum += job.extra.values[k] * job.input.b[job.extra.column_indices[k]];
          }
        }
        job.result[row] = sum;
      });
}

}  // namespace sheaf
