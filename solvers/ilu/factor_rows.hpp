// The numeric phase of incomplete LU: what it is given, and the steps that its two shapes share.
//
// Each row subtracts multiples of the earlier rows that it names, and then divides by its own pivot D. For points that
// gives (D + L) (I + U), with L undivided. For blocks it gives D (I + L) (I + U), with the inverses of D kept apart.
// No triangle then joins the rows of a block, so they can be exchanged, and are solved at the same time.
#pragma once

#include "kernels/backend/lane.hpp"
#include "kernels/sparse/device_csr.hpp"

namespace sheaf::ilu {

/// Two inverse permutations of block rows, in device memory. Both are null for the natural order.
struct Order {
  const Index* old_rows = nullptr;
  const Index* new_rows = nullptr;

  SHEAF_INLINE Index old_row(Index row) const { return old_rows != nullptr ? old_rows[row] : row; }
  SHEAF_INLINE Index new_row(Index row) const { return new_rows != nullptr ? new_rows[row] : row; }
};

struct FactorJob {
  /// In the old order. Its entries are points; or, for a CPU only, column-major tiles of the block size.
  DeviceCsrView matrix;
  int tile = 1;
  int block_size = 1;
  Order order;
  /// The factors' blocks, in the new order. They include the matrix's.
  DeviceCsrView pattern;
  bool diagonal_only = false;
  /// For pivots of points, which are then not judged.
  bool zero_counts_as_one = false;

  /// The factors as rows of points: those of the pattern, but without diagonal blocks that are larger than points.
  const Index* factor_starts = nullptr;
  Index factor_entries = 0;
  Scalar* factors = nullptr;
  /// For blocks: those of D, row-major, in the old order.
  Scalar* inverses = nullptr;
  /// For each block row, whether its factors are not all finite. A bad pivot makes them NaN.
  bool* is_unsound = nullptr;

  SHEAF_INLINE bool has_matrix_pattern() const { return pattern.column_indices == matrix.column_indices; }
};

/// How a GPU goes through the rows. A CPU needs none.
struct Schedule {
  /// By level. The first row of each level is complemented.
  Array<Index> rows;
  Index levels = 0;
  Index longest_row = 0;
};

inline Schedule schedule_rows(Cpu /*tag*/, Device& /*device*/, const DeviceCsrView& /*pattern*/) { return {}; }
Schedule schedule_rows(Gpu, Device& device, const DeviceCsrView& pattern);

void factor_rows(Cpu, Device& device, const FactorJob& job, const Schedule& schedule);
void factor_rows(Gpu, Device& device, const FactorJob& job, const Schedule& schedule);

/// Blocks up to this size have code of their own. A `Size` of 0 stands for any other.
inline constexpr int largest_fixed_size = 5;

/// A pivot that cancellation has shrunk by this factor is only rounding error, and counts as zero.
inline constexpr Scalar cancelled = 4 * std::numeric_limits<Scalar>::epsilon();
inline constexpr Scalar not_a_number = std::numeric_limits<Scalar>::quiet_NaN();

/// What stands for a pivot of points that began as `given`: NaN if it is bad.
SHEAF_INLINE Scalar judge_pivot(const FactorJob& job, Scalar pivot, Scalar given) {
  if (job.zero_counts_as_one) return pivot == 0 ? 1 : pivot;
  return std::fabs(pivot) > cancelled * std::fabs(given) ? pivot : not_a_number;
}

/// Whether a row should look up its remaining entries in an earlier row, rather than go through all of that.
SHEAF_INLINE bool should_look_up(Index earlier_entries, Index own_entries) {
  constexpr int steps_of_search = 16;
  return earlier_entries / steps_of_search > own_entries;
}

/// A block row while it is eliminated: a row-major matrix of its blocks side by side, and of two spare ones.
template <int Size>
struct WorkRow {
  static constexpr int spares = Size == 1 ? 0 : 2;

  Scalar* values;
  int block_size;
  Index row;
  /// In blocks: all of them, and those before the diagonal.
  Index length;
  Index lower = 0;
  bool has_diagonal = false;

  SHEAF_INLINE int size() const { return Size > 0 ? Size : block_size; }
  SHEAF_INLINE Index width() const { return (length + spares) * size(); }
  SHEAF_INLINE Scalar& at(int i, Index column) const { return values[i * width() + column]; }
  SHEAF_INLINE Scalar& pivot(int i, int j) const { return at(i, lower * size() + j); }
  SHEAF_INLINE Scalar& inverse(int i, int j) const { return at(i, length * size() + j); }
  SHEAF_INLINE Scalar& given(int i, int j) const { return at(i, (length + 1) * size() + j); }

  SHEAF_INLINE void find_diagonal(const Index* columns) {
    lower = count_below(columns, length, row);
    has_diagonal = lower < length && columns[lower] == row;
  }
};

// The steps below are for `Lanes`, which share a row. They have rank(), size(), barrier() and store(), which writes a
// factor. All must call, even those of an empty row.

/// Copies the matrix's points into a row of zeros. place_of(block column) is the number of that block in the row.
SHEAF_EITHER_SIDE
template <int Size, class Lanes, class PlaceOf>
SHEAF_INLINE void load_points(const Lanes& lanes, const FactorJob& job, const WorkRow<Size>& work,
                              const PlaceOf& place_of) {
  if (work.length == 0) return;
  const unsigned size = work.size();
  const Index* const starts = job.matrix.row_starts + job.order.old_row(work.row) * size;
  for (int i = 0; i < work.size(); ++i) {
    for (Index k = starts[i] + lanes.rank(); k < starts[i + 1]; k += lanes.size()) {
      const unsigned column = job.matrix.column_indices[k];
      work.at(i, place_of(job.order.new_row(column / size)) * size + column % size) = job.matrix.values[k];
    }
  }
}

/// Keeps the magnitudes of the diagonal block before any elimination, by which its pivots are judged.
SHEAF_EITHER_SIDE
template <int Size, class Lanes>
SHEAF_INLINE void note_given(const Lanes& lanes, const WorkRow<Size>& work) {
  for (int j = lanes.rank(); work.has_diagonal && j < work.size(); j += lanes.size()) {
    for (int i = 0; i < work.size(); ++i) work.given(i, j) = std::fabs(work.pivot(i, j));
  }
  lanes.barrier();
}

/// By Gauss-Jordan elimination with partial pivoting. Returns whether the block is sound: the diagonal of |D^-1| |A|,
/// which no scaling of rows or columns changes, shows no cancellation.
SHEAF_EITHER_SIDE
template <int Size, class Lanes>
SHEAF_INLINE bool invert_pivot(const Lanes& lanes, const WorkRow<Size>& work) {
  const int size = work.size();
  for (int j = lanes.rank(); work.has_diagonal && j < size; j += lanes.size()) {
    for (int i = 0; i < size; ++i) {
      work.given(i, j) = Maximum::combine(work.given(i, j), std::fabs(work.pivot(i, j)));
      work.inverse(i, j) = i == j ? 1 : 0;
    }
  }
  for (int k = 0; k < size; ++k) {
    lanes.barrier();
    if (!work.has_diagonal) continue;
    int best = k;
    for (int i = k + 1; i < size; ++i) best = std::fabs(work.pivot(i, k)) > std::fabs(work.pivot(best, k)) ? i : best;
    const Scalar weight = 1 / work.pivot(best, k);
    // Column k is left as it is, so that every lane can read it.
    for (int j = k + 1 + lanes.rank(); j < 2 * size; j += lanes.size()) {
      const Index column = j < size ? work.lower * size + j : (work.length - 1) * size + j;
      const Scalar top = work.at(best, column) * weight;
      work.at(best, column) = work.at(k, column);
      for (int i = 0; i < size; ++i)
        work.at(i, column) = i == k ? top : work.at(i, column) - work.pivot(i == best ? k : i, k) * top;
    }
  }
  lanes.barrier();
  if (!work.has_diagonal) return false;
  bool is_sound = true;
  for (int i = 0; i < size; ++i) {
    Scalar growth = 0;
    for (int j = 0; j < size; ++j) growth += std::fabs(work.inverse(i, j)) * work.given(j, i);
    is_sound &= growth < 1 / cancelled;
  }
  return is_sound;
}

/// Divides a row of blocks by its pivot, and stores it. Returns whether this lane's share is sound.
SHEAF_EITHER_SIDE
template <int Size, class Lanes>
SHEAF_INLINE bool finish_blocks(const Lanes& lanes, const FactorJob& job, const WorkRow<Size>& work) {
  const bool is_invertible = invert_pivot(lanes, work);
  if (work.length == 0) return false;
  const int size = work.size();
  const Index skipped = work.has_diagonal ? size : 0;
  const Index points = work.length * size - skipped;
  Scalar* const factors = job.factors + job.factor_starts[work.row * size];
  bool is_sound = is_invertible;
  // Later rows wait for the upper part, so that comes first.
  for (Index point = points - 1 - lanes.rank(); point >= 0; point -= lanes.size()) {
    const Index column = point < work.lower * size ? point : point + skipped;
    for (int i = 0; i < size; ++i) {
      Scalar value = is_invertible ? 0 : not_a_number;
      for (int j = 0; j < size; ++j) value += work.inverse(i, j) * work.at(j, column);
      is_sound &= is_finite(value);
      lanes.store(factors + i * points + point, value);
    }
  }
  Scalar* const inverse = job.inverses + Offset{job.order.old_row(work.row)} * size * size;
  for (int k = lanes.rank(); k < size * size; k += lanes.size()) inverse[k] = work.inverse(k / size, k % size);
  return is_sound;
}

}  // namespace sheaf::ilu
