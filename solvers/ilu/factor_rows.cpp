// The numeric phase on a CPU: one row after another.
#include "solvers/ilu/factor_rows.hpp"

#include <algorithm>

namespace sheaf::ilu {
namespace {

struct OneLane {
  static constexpr int rank() { return 0; }
  static constexpr int size() { return 1; }
  static void barrier() {}
  static void store(Scalar* to, Scalar value) { *to = value; }
};

/// Calls visit(entry) for the entries of an earlier row that may change the row whose entry `own` names it. `uppers`
/// has each earlier row's first entry after the diagonal.
template <class Visit>
SHEAF_INLINE void for_each_update(const FactorJob& job, const Index* uppers, Index row, Index own, const Visit& visit) {
  const Index* const columns = job.pattern.column_indices;
  const Index earlier = columns[own];
  const Index begin = uppers[earlier];
  const Index end = job.pattern.row_starts[earlier + 1];
  const Index own_end = job.pattern.row_starts[row + 1];
  const auto look_up = [&](Index column) {
    const Index entry = begin + count_below(columns + begin, end - begin, column);
    if (entry < end && columns[entry] == column) visit(entry);
  };
  if (job.diagonal_only) {
    look_up(row);
  } else if (should_look_up(end - begin, own_end - own)) {
    for (Index k = own + 1; k < own_end; ++k) look_up(columns[k]);
  } else {
    for (Index entry = begin; entry < end; ++entry) visit(entry);
  }
}

void factor_points(Device& device, const FactorJob job) {
  const Index* const starts = job.pattern.row_starts;
  const Index* const columns = job.pattern.column_indices;
  const Array<Index> first_uppers(device, "sheaf::ilu::uppers", job.pattern.rows);
  const Array<Scalar> dense_row(device, "sheaf::ilu::work", job.pattern.rows);
  Index* const uppers = first_uppers.data();
  // Dropped fill lands in columns that the row never reads.
  Scalar* const work = dense_row.data();
  std::fill_n(work, job.pattern.rows, 0);
  for (Index row = 0; row < job.pattern.rows; ++row) {
    const Index begin = starts[row];
    const Index end = starts[row + 1];
    if (job.has_matrix_pattern()) {
      for (Index k = begin; k < end; ++k) work[columns[k]] = job.matrix.values[k];
    } else {
      for (Index k = begin; k < end; ++k) work[columns[k]] = 0;
      const Index old_row = job.order.old_row(row);
      for (Index k = job.matrix.row_starts[old_row]; k < job.matrix.row_starts[old_row + 1]; ++k)
        work[job.order.new_row(job.matrix.column_indices[k])] = job.matrix.values[k];
    }
    const Scalar given = work[row];
    Scalar lower_sum = 0;
    Index k = begin;
    for (; k < end && columns[k] < row; ++k) {
      const Scalar multiplier = job.factors[k] = work[columns[k]];
      lower_sum += std::fabs(multiplier);
      for_each_update(job, uppers, row, k,
                      [&](Index entry) { work[columns[entry]] -= multiplier * job.factors[entry]; });
    }
    const bool has_diagonal = k < end && columns[k] == row;
    const Scalar pivot = has_diagonal ? job.factors[k++] = judge_pivot(job, work[row], given) : not_a_number;
    const Scalar weight = 1 / pivot;
    Scalar scaled_sum = (lower_sum + std::fabs(pivot)) * std::fabs(weight);
    for (uppers[row] = k; k < end; ++k) scaled_sum += std::fabs(job.factors[k] = work[columns[k]] * weight);
    job.is_unsound[row] = !is_finite(scaled_sum);
  }
}

template <int Size>
void load_tiles(const FactorJob& job, const WorkRow<Size>& work, const Index* places) {
  const int size = work.size();
  const Index old_row = job.order.old_row(work.row);
  for (Index k = job.matrix.row_starts[old_row]; k < job.matrix.row_starts[old_row + 1]; ++k) {
    const Index first = places[job.order.new_row(job.matrix.column_indices[k])] * size;
    const Scalar* const tile = job.matrix.values + Offset{k} * size * size;
    for (int i = 0; i < size; ++i) {
      for (int j = 0; j < size; ++j) work.at(i, first + j) = tile[i + j * size];
    }
  }
}

/// target -= left right, for row-major blocks whose rows are the given distances apart.
template <int Size>
SHEAF_INLINE void subtract_product([[maybe_unused]] int size, Scalar* __restrict target, const Scalar* __restrict left,
                                   Offset width, const Scalar* __restrict right, Offset right_width) {
  if constexpr (Size > 0) {
    Scalar held[Size * Size];
    SHEAF_UNROLL
    for (int m = 0; m < Size; ++m) std::copy_n(right + m * right_width, Size, held + m * Size);
    SHEAF_UNROLL
    for (int i = 0; i < Size; ++i, target += width, left += width) {
      SHEAF_UNROLL
      for (int j = 0; j < Size; ++j) {
        Scalar value = target[j];
        SHEAF_UNROLL
        for (int m = 0; m < Size; ++m) value -= left[m] * held[m * Size + j];
        target[j] = value;
      }
    }
  } else {
    for (int i = 0; i < size; ++i, target += width, left += width) {
      for (int m = 0; m < size; ++m) {
        for (int j = 0; j < size; ++j) target[j] -= left[m] * right[m * right_width + j];
      }
    }
  }
}

template <int Size>
void factor_blocks(const FactorJob job) {
  const int size = Size > 0 ? Size : job.block_size;
  const Index* const starts = job.pattern.row_starts;
  const Index* const columns = job.pattern.column_indices;
  std::vector<Index> uppers(job.pattern.rows);
  // For each block column, its number in the current row, or -1.
  std::vector<Index> places(job.pattern.rows, -1);
  std::vector<Scalar> values;
  for (Index row = 0; row < job.pattern.rows; ++row) {
    const Index* const own = columns + starts[row];
    WorkRow<Size> work{nullptr, size, row, job.pattern.length(row)};
    values.assign(std::size_t(work.width()) * size, 0);
    work.values = values.data();
    work.find_diagonal(own);
    uppers[row] = starts[row] + work.lower + work.has_diagonal;
    for (Index p = 0; p < work.length; ++p) places[own[p]] = p;
    if (job.tile > 1) {
      load_tiles(job, work, places.data());
    } else {
      load_points(OneLane{}, job, work, [&](Index column) { return places[column]; });
    }
    note_given(OneLane{}, work);
    for (Index p = 0; p < work.lower; ++p) {
      const Index* const earlier = job.factor_starts + own[p] * size;
      const Index shift = earlier[1] - starts[own[p] + 1] * size;
      for_each_update(job, uppers.data(), row, starts[row] + p, [&](Index entry) {
        const Index place = places[columns[entry]];
        if (place < 0) return;
        subtract_product<Size>(size, &work.at(0, place * size), &work.at(0, p * size), work.width(),
                               job.factors + (shift + entry * size), earlier[1] - earlier[0]);
      });
    }
    job.is_unsound[row] = !finish_blocks(OneLane{}, job, work);
    for (Index p = 0; p < work.length; ++p) places[own[p]] = -1;
  }
}

}  // namespace

void factor_rows(Cpu /*tag*/, Device& device, const FactorJob& job, const Schedule& /*schedule*/) {
  if (job.block_size == 1) return factor_points(device, job);
  if (job.block_size > largest_fixed_size) return factor_blocks<0>(job);
  with_constant<2, largest_fixed_size>(job.block_size, [&]<int Size>() { factor_blocks<Size>(job); });
}

}  // namespace sheaf::ilu
