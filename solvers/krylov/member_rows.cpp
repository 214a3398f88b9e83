#include "solvers/krylov/member_rows.hpp"

#include <algorithm>

#include "kernels/dense/vector_kernels.hpp"
#include "mpi/submatrix.hpp"
#include "solvers/krylov/factor_pattern.hpp"

namespace sheaf {
namespace {

/// Appends the values at these places of a device array. A gather's indices are 32-bit, so it reads a window at a time.
void download(Device& device, const Scalar* from, std::span<const Offset> places, std::vector<Scalar>& to) {
  constexpr Offset window = Offset{1} << 30;
  if (places.empty()) return;
  const std::size_t first = to.size();
  to.resize(first + places.size());
  const auto [lowest, highest] = std::ranges::minmax(places);
  const auto vectors = make_vector_kernels(device);
  for (Offset start = lowest; start <= highest; start += window) {
    const auto is_inside = [&](Offset place) { return place >= start && place < start + window; };
    std::vector<Index> inside;
    for (const Offset place : places) {
      if (is_inside(place)) inside.push_back(static_cast<Index>(place - start));
    }
    const Array<Index> indices(device, "sheaf::fallback::places", inside);
    const Array<Scalar> gathered(device, "sheaf::fallback::values", inside.size());
    vectors->gather(static_cast<Index>(inside.size()), gathered.data(), from + start, indices.data());
    const std::vector<Scalar> values = gathered.to_host();
    for (std::size_t k = 0, next = 0; k < places.size(); ++k) {
      if (is_inside(places[k])) to[first + k] = values[next++];
    }
  }
}

/// In place.
void merge_repeats(Csr& matrix) {
  const std::vector<Index> firsts = krylov::first_of_repeats(matrix);
  for (Index k = 0; k < std::ssize(firsts); ++k) {
    if (firsts[k] != k) matrix.values[firsts[k]] += matrix.values[k];
  }
  Index next = 0;
  for (Index row = 0, k = 0; row < matrix.rows(); ++row) {
    for (; k < matrix.row_starts[row + 1]; ++k) {
      if (firsts[k] != k) continue;
      matrix.column_indices[next] = matrix.column_indices[k];
      matrix.values[next++] = matrix.values[k];
    }
    matrix.row_starts[row + 1] = next;
  }
  matrix.column_indices.resize(next);
  matrix.values.resize(next);
}

}  // namespace

void MemberRows::keep_pattern(const RowBlockView& block, std::span<const Index> wide) {
  std::ranges::copy_if(wide, std::back_inserter(kept_members_ = {}),
                       [&](Index member) { return members_.list[member].rows <= max_rows_; });
  // Other ranks may keep members that span, whose columns they find with all ranks.
  if (kept_members_.empty() && !members_.sums) return;
  std::vector<bool> is_kept(block.owned.rows);
  for (const Index member : kept_members_) {
    for (const Index row : members_.rows_of(member)) is_kept[row] = true;
  }
  kept_runs_.clear();
  for (Index row = 0; row < block.owned.rows; ++row) {
    if (!is_kept[row]) continue;
    if (row == 0 || !is_kept[row - 1]) kept_runs_.emplace_back(row, row);
    ++kept_runs_.back().second;
  }
  const auto pattern_of = [&](const CsrView& from) {
    Csr to;
    to.columns = from.columns;
    for (Index row = 0; row < from.rows; ++row) {
      if (is_kept[row]) std::ranges::copy(from.columns_of(row), std::back_inserter(to.column_indices));
      to.end_row();
    }
    to.values.resize(to.column_indices.size());
    return to;
  };
  kept_ = {pattern_of(block.owned), pattern_of(block.remote), {block.ghosts.begin(), block.ghosts.end()}};
}

void MemberRows::set_values(const RowBlockView& block, std::span<const Index> wide, const PackedValues* packed) {
  packed_ = packed;
  if (!has_pattern_) keep_pattern(block, wide);
  has_pattern_ = true;
  const auto copy_values = [&](const CsrView& from, Csr& to) {
    if (to.values.empty()) return;
    for (const auto& [first, end] : kept_runs_) {
      std::copy(from.values + from.row_starts[first], from.values + from.row_starts[end],
                to.values.begin() + to.row_starts[first]);
    }
  };
  copy_values(block.owned, kept_.owned);
  copy_values(block.remote, kept_.remote);
}

void MemberRows::set_values(const BatchValues& batch, bool transposed) {
  batch_ = batch;
  transposed_ = transposed;
}

void MemberRows::read_packed(std::span<const Index> chosen, MemberBlock& to) const {
  Csr& matrix = to.block.owned;
  std::vector<Offset> places;
  std::vector<bool> is_read;
  for (const PackedValues::Placed& placed : packed_->placed()) {
    const MemberPattern& pattern = placed.group->pattern;
    for (Index at = 0; at < placed.count; ++at) {
      const Index member = placed.group->members[placed.first + at];
      if (!std::ranges::binary_search(chosen, member)) continue;
      to.members.push_back(member);
      const Index first_row = matrix.rows();
      const Offset start = placed.first_value + at / placed.lanes * placed.pack_size() + at % placed.lanes;
      // Entries that repeat a column may share a place, which holds their sum.
      is_read.assign(placed.stored, false);
      for (Index i = 0, k = 0; i < pattern.rows(); ++i) {
        for (; k < pattern.row_starts[i + 1]; ++k) {
          if (is_read[placed.places[k]]) continue;
          is_read[placed.places[k]] = true;
          matrix.column_indices.push_back(first_row + pattern.columns[k]);
          places.push_back(start + Offset{placed.places[k]} * placed.lanes);
        }
        matrix.end_row();
      }
    }
  }
  download(device_, packed_->data(), places, matrix.values);
}

void MemberRows::read_kept(std::span<const Index> chosen, MemberBlock& to) const {
  Csr& matrix = to.block.owned;
  const Csr& from = kept_.owned;
  for (const Index member : chosen) {
    if (!std::ranges::binary_search(kept_members_, member)) continue;
    to.members.push_back(member);
    const Index first_row = matrix.rows();
    const auto rows = members_.rows_of(member);
    for (const Index row : rows) {
      for (Index k = from.row_starts[row]; k < from.row_starts[row + 1]; ++k) {
        const auto column = std::ranges::lower_bound(rows, from.column_indices[k]) - rows.begin();
        matrix.add(first_row + static_cast<Index>(column), from.values[k]);
      }
      matrix.end_row();
    }
  }
}

void MemberRows::read_declared(std::span<const Index> chosen, MemberBlock& to) const {
  Csr& matrix = to.block.owned;
  std::vector<Offset> places;
  auto member = chosen.begin();
  Index first_member = 0;
  Offset first_value = 0;
  for (const BatchGroup& group : *batch_.groups) {
    for (; member != chosen.end() && *member < first_member + group.count; ++member) {
      to.members.push_back(*member);
      const Index first_row = matrix.rows();
      const Offset start = first_value + (*member - first_member) * group.values_per_member();
      group.for_each_entry([&](Index i, Index j, Offset place) {
        while (matrix.rows() < first_row + i) matrix.end_row();
        matrix.column_indices.push_back(first_row + j);
        places.push_back(start + place);
      });
      while (matrix.rows() < first_row + group.rows) matrix.end_row();
    }
    first_member += group.count;
    first_value += group.count * group.values_per_member();
  }
  download(device_, batch_.values, places, matrix.values);
}

MemberBlock MemberRows::read(std::span<const Index> chosen) const {
  MemberBlock result;
  if (batch_.groups) read_declared(chosen, result);
  if (packed_ != nullptr) read_packed(chosen, result);
  read_kept(chosen, result);
  Csr& matrix = result.block.owned;
  matrix.columns = matrix.rows();
  merge_repeats(matrix);
  if (transposed_) matrix = transpose(matrix);
  return result;
}

MemberBlock MemberRows::read_spanning(const Communicator& ranks, std::span<const Index> chosen) const {
  std::vector<Index> rows;
  for (const Index member : chosen) std::ranges::copy(members_.rows_of(member), std::back_inserter(rows));
  const Submatrix part(ranks, kept_, std::move(rows));
  MemberBlock result{{chosen.begin(), chosen.end()}, {}};
  ranks.together([&] {
    result.block = part.extract(kept_);
    merge_repeats(result.block.owned);
    merge_repeats(result.block.remote);
  });
  return result;
}

}  // namespace sheaf
