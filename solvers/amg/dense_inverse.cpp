#include "solvers/amg/dense_inverse.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "mpi/exchange.hpp"

namespace sheaf::amg {
namespace {

/// Rounding on all the finer levels leaves up to this in place of 0. A negative pivot would spoil the definiteness of
/// the cycle, and a small positive one only its speed.
constexpr Scalar zero_above = 1e-12;
constexpr Scalar zero_below = -1e-8;

struct Square {
  Index size;
  std::vector<Scalar> entries = std::vector<Scalar>(std::size_t(size) * size);

  Scalar* operator[](Index row) { return entries.data() + std::size_t(row) * size; }
};

/// Collective. Gives the holders all their values, in order.
std::vector<Scalar> share(const Communicator& ranks, std::span<const int> holders, const std::vector<Scalar>& own) {
  MessagesOf<Scalar> messages;
  for (const int rank : holders) messages[rank] = own;
  std::vector<Scalar> all;
  for (const auto& [rank, values] : exchange_messages(ranks, std::move(messages)))
    all.insert(all.end(), values.begin(), values.end());
  return all;
}

/// Collective. The ranks that have rows, if this is one of them.
std::vector<int> find_holders(Ownership& owners) {
  std::vector<Offset> rows(owners.own().holds(owners.first()) ? owners.total() : 0);
  std::iota(rows.begin(), rows.end(), 0);
  owners.look_up(rows);
  std::vector<int> holders;
  for (Offset row = 0; row < std::ssize(rows); row = owners.range_of(row).end) holders.push_back(owners.owner(row));
  return holders;
}

void eliminate(Square& a, Index k) {
  Scalar* const pivot_row = a[k];
  const Scalar reciprocal = 1 / std::exchange(pivot_row[k], 1);
  for (Index j = 0; j < a.size; ++j) pivot_row[j] *= reciprocal;
  for (Index i = 0; i < a.size; ++i) {
    Scalar* const row = a[i];
    if (i == k || row[k] == 0) continue;
    const Scalar factor = std::exchange(row[k], 0);
#pragma omp simd
    for (Index j = 0; j < a.size; ++j) row[j] -= factor * pivot_row[j];
  }
}

/// Gauss-Jordan elimination in place. Taking the largest diagonal entry first leaves a null space for last, and a
/// semidefinite matrix exchanges no rows. Returns the nullity.
Index invert_in_place(Square& a) {
  std::vector<Index> left(a.size);
  std::iota(left.begin(), left.end(), 0);
  std::vector<std::pair<Index, Index>> exchanges;
  Index nullity = 0;
  while (!left.empty()) {
    const Index k = std::ranges::max(left, {}, [&](Index i) { return std::abs(a[i][i]); });
    const Index largest = std::ranges::max(left, {}, [&](Index i) { return std::abs(a[i][k]); });
    const Scalar most = std::abs(a[largest][k]);
    if (most < zero_above || (most < -zero_below && a[k][k] < 0)) {
      a[k][k] = 1;
      ++nullity;
    } else if (std::abs(a[k][k]) < most / 2) {
      std::swap_ranges(a[k], a[k] + a.size, a[largest]);
      exchanges.emplace_back(k, largest);
    }
    eliminate(a, k);
    std::erase(left, k);
  }
  for (; !exchanges.empty(); exchanges.pop_back()) {
    for (Index i = 0; i < a.size; ++i) std::swap(a[i][exchanges.back().first], a[i][exchanges.back().second]);
  }
  return nullity;
}

/// The unknowns that were tied to 0 need not be the two parts of the same numbers. The mean of the inverse G and of
/// -i G i also solves every system that has a solution.
void make_complex_linear(Square& a) {
  for (Index i = 0; i < a.size; i += 2) {
    for (Index j = 0; j < a.size; j += 2) {
      a[i][j] = a[i + 1][j + 1] = (a[i][j] + a[i + 1][j + 1]) / 2;
      a[i + 1][j] = (a[i + 1][j] - a[i][j + 1]) / 2;
      a[i][j + 1] = -a[i + 1][j];
    }
  }
}

}  // namespace

DenseInverse invert(Device& device, const Communicator& ranks, const DeviceRowBlockView& matrix, const Scalar* scales,
                    bool is_real_form) {
  const Index rows = matrix.owned.rows;
  Ownership owners(ranks, rows);
  const std::vector<int> holders = find_holders(owners);
  const auto first = static_cast<Index>(owners.first());
  std::vector<Scalar> right(rows);
  if (rows > 0) device.transfer(right.data(), scales, rows * sizeof(Scalar));
  right = share(ranks, holders, right);
  const auto size = static_cast<Index>(right.size());

  std::vector<Scalar> own(std::size_t(rows) * size);
  ranks.together([&] {
    const RowBlock block = to_host(device, matrix);
    const auto spread = [&](const CsrView& part, const auto& global_column) {
      for (Index row = 0; row < rows; ++row) {
        for (Index k = part.row_starts[row]; k < part.row_starts[row + 1]; ++k) {
          const Offset column = global_column(part.column_indices[k]);
          own[Offset{row} * size + column] = part.values[k] * (std::abs(right[first + row]) * right[column]);
        }
      }
    };
    spread(block.owned, [&](Index column) { return first + column; });
    spread(block.remote, [&](Index ghost) { return block.ghosts[ghost]; });
  });
  Square a{size, share(ranks, holders, own)};

  DenseInverse inverse;
  Offset nullity = rows > 0 ? invert_in_place(a) : 0;
  if (is_real_form && rows > 0) make_complex_linear(a);
  ranks.maximum({&nullity, 1});
  inverse.nullity = static_cast<Index>(nullity);
  ranks.together([&] {
    Csr whole;
    whole.columns = size;
    for (Index row = first; row < first + rows; ++row) {
      for (Index j = 0; j < size; ++j) whole.add(j, a[row][j] * (right[row] * std::abs(right[j])));
      whole.end_row();
    }
    RowBlock block = split_rows(whole, first, rows);
    const auto copy = [&](const Csr& part) {
      return DeviceCsr(part.columns, {device, "sheaf::amg::inverse", part.row_starts},
                       {device, "sheaf::amg::inverse", part.column_indices},
                       {device, "sheaf::amg::inverse", part.values});
    };
    inverse.rows = {copy(block.owned), copy(block.remote), std::move(block.ghosts)};
  });
  return inverse;
}

}  // namespace sheaf::amg
