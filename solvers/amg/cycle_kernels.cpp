#include "solvers/amg/cycle_kernels.hpp"

#include "kernels/backend/atomics.hpp"
#include "solvers/amg/scramble.hpp"

namespace sheaf::amg {
namespace {

template <RowMap Map>
struct MapRow {
  Scalar* result;
  const Scalar* x;
  const Scalar* y;

  SHEAF_INLINE void operator()(Offset i) const {
    if constexpr (Map == RowMap::magnitude) result[i] = std::fabs(x[i]);
    if constexpr (Map == RowMap::reciprocal) result[i] = 1 / x[i];
    if constexpr (Map == RowMap::reciprocal_magnitude) result[i] = 1 / std::fabs(x[i]);
    if constexpr (Map == RowMap::times_magnitude) result[i] = x[i] * std::fabs(y[i]);
    if constexpr (Map == RowMap::signed_root) result[i] = std::copysign(std::sqrt(std::fabs(x[i])), x[i]);
    if constexpr (Map == RowMap::inverse_root) result[i] = std::copysign(1 / std::sqrt(x[i]), y[i]);
    if constexpr (Map == RowMap::limited_reciprocal) {
      result[i] = std::copysign(std::fmin(1 / std::fabs(x[i]), std::sqrt(std::fabs(y[i]))), x[i]);
    }
    if constexpr (Map == RowMap::finite_part) result[i] = is_finite(x[i]) ? x[i] : 0;
    if constexpr (Map == RowMap::noise) result[i] = scramble(i) >> 31 != 0 ? 1 : -1;
  }
};

}  // namespace

void map_rows(Backend /*tag*/, Device& device, RowMap map, Index rows, Scalar* result, const Scalar* x,
              const Scalar* y) {
  with_constant<0, int(RowMap::noise)>(int(map), [&]<int Map>() {
    backend::for_each(device, "sheaf::amg::map_rows", rows, MapRow<RowMap{Map}>{result, x, y});
  });
}

void add_magnitudes(Backend /*tag*/, Device& device, const DeviceCsrView& matrix, const Scalar* weights, Scalar* sums) {
  const DeviceCsrView given = matrix;
  backend::for_each_task(
      device, "sheaf::amg::magnitudes", matrix.entries > 0 ? matrix.rows : 0, SHEAF_LAMBDA(Offset row) {
        Scalar sum = sums[row];
        SHEAF_UNROLL_BY(8)
        for (Index k = given.row_starts[row]; k < given.row_starts[row + 1]; ++k) {
          sum += std::fabs(given.values[k]) * (weights != nullptr ? weights[given.column_indices[k]] : 1);
        }
        sums[row] = sum;
      });
}

// A chain whose entries are c above the diagonal and -c below has imaginary parts up to 2c.
Scalar skewness(Backend /*tag*/, Device& device, const DeviceCsrView& matrix, const Scalar* scales) {
  const Index samples = std::min(matrix.entries, std::clamp(matrix.entries / 128, 64, 2048));
  if (samples == 0) return 0;
  const Array<Scalar> oppositions(device, "sheaf::amg::skewness", samples);
  Scalar* const opposition = oppositions.data();
  const DeviceCsrView given = matrix;
  backend::for_each_task(
      device, "sheaf::amg::skewness", samples, SHEAF_LAMBDA(Offset sample) {
        const auto entry =
            static_cast<Index>(sample * given.entries / samples + scramble(sample) % (given.entries / samples));
        const Index row = count_below(given.row_starts + 1, given.rows - 1, entry + 1);
        const Index column = given.column_indices[entry];
        const Index mirror = given.find(column, row);
        opposition[sample] = mirror < 0 ? 0
                                        : -(given.values[entry] * (std::fabs(scales[row]) * scales[column])) *
                                              (given.values[mirror] * (std::fabs(scales[column]) * scales[row]));
      });
  Scalar sum = 0;
  Scalar largest = 0;
  for (const Scalar value : oppositions.to_host()) {
    sum += std::max<Scalar>(value, 0);
    largest = std::max(largest, value);
  }
  return std::max(2 * sum / samples * matrix.entries / matrix.rows, 4 * largest);
}

void flag_signs(Backend /*tag*/, Device& device, const Scalar* numbers, Index count, Index* flags) {
  backend::for_each_task(
      device, "sheaf::amg::flag_signs", count, SHEAF_LAMBDA(Offset i) {
        if (i == 0 || (numbers[i] > 0) != (numbers[i - 1] > 0)) publish(flags + (numbers[i] > 0 ? 1 : 0), 1);
      });
}

bool is_lopsided(Backend /*tag*/, Device& device, const DeviceCsrView& matrix, const Scalar* inverse_diagonal,
                 Index stride) {
  constexpr Scalar much = 0.1;
  const Array<Index> answer(device, "sheaf::amg::lopsided", std::vector<Index>{0});
  Index* const found = answer.data();
  const DeviceCsrView given = matrix;
  backend::for_each_task(
      device, "sheaf::amg::lopsided", divide_up(matrix.rows, stride), SHEAF_LAMBDA(Offset item) {
        const auto row = static_cast<Index>(item) * stride;
        for (Index k = given.first_from(row, row + 1); k < given.row_starts[row + 1]; ++k) {
          const Index column = given.column_indices[k];
          const Index mirror = given.find(column, row);
          if (mirror < 0 || given.values[k] == 0 || given.values[mirror] == 0) continue;
          const Scalar gap = given.values[k] - given.values[mirror];
          if (std::fabs(gap * inverse_diagonal[row] * gap * inverse_diagonal[column]) > much * much) publish(found, 1);
        }
      });
  return answer.to_host()[0] != 0;
}

bool are_equal(Backend /*tag*/, Device& device, const Index* some, const Index* others, Index count) {
  const Array<Index> answer(device, "sheaf::amg::compare", std::vector<Index>{0});
  Index* const differs = answer.data();
  backend::for_each_task(
      device, "sheaf::amg::compare", count, SHEAF_LAMBDA(Offset i) {
        if (some[i] != others[i]) publish(differs, 1);
      });
  return answer.to_host()[0] == 0;
}

}  // namespace sheaf::amg
