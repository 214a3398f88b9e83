#include "solvers/direct/member_source.hpp"

#include <map>

#include "kernels/sparse/batch_matrix_layout.hpp"
#include "solvers/member_patterns.hpp"

namespace sheaf {
namespace {

/// `rows` are one member's, for naming a repeated entry.
ValuePattern places_in(const MemberPattern& pattern, std::span<const Index> rows, Offset first_row) {
  ValuePattern result{pattern.rows()};
  std::vector<Index> last_row_of(pattern.rows(), -1);
  for (Index i = 0; i < pattern.rows(); ++i) {
    for (Index k = pattern.row_starts[i]; k < pattern.row_starts[i + 1]; ++k) {
      const Index j = pattern.columns[k];
      if (std::exchange(last_row_of[j], i) == i) {
        reject("row " + std::to_string(first_row + rows[i]) + " has column " + std::to_string(first_row + rows[j]) +
               " twice, which a direct solve does not take");
      }
      result.places.push_back({std::uint16_t(i), std::uint16_t(j)});
    }
  }
  return result;
}

ValuePattern places_in(const BatchGroup& group) {
  ValuePattern result{group.rows, {}, group.form == BatchGroup::Form::dense};
  if (result.is_dense) return result;
  result.places.resize(narrow(group.values_per_member(), "values of one member"));
  group.for_each_entry([&](Index i, Index j, Offset k) { result.places[k] = {std::uint16_t(i), std::uint16_t(j)}; });
  return result;
}

/// The member's own numbers for the rows that `list` names at its rows.
std::vector<Index> order_within(const std::vector<Index>& list, std::span<const Index> rows, Offset first_row) {
  std::vector<Index> order;
  std::vector<bool> seen(rows.size());
  for (const Index row : rows) {
    const auto found = std::ranges::lower_bound(rows, list[row]);
    if (found == rows.end() || *found != list[row] || seen[found - rows.begin()]) {
      reject("entry " + std::to_string(row) + " of a permutation is " + std::to_string(list[row]) +
             ", which is repeated or not in the member at row " + std::to_string(first_row));
    }
    order.push_back(static_cast<Index>(found - rows.begin()));
    seen[order.back()] = true;
  }
  return order;
}

}  // namespace

MemberSource::MemberSource(Members members, const CsrView& matrix, bool has_outside_entries)
    : members_(std::move(members)), value_starts_(members_.count()) {
  for (const Member& member : members_.list) check_member_size(member, max_direct_rows, "a direct solve");
  Csr inside;
  if (has_outside_entries) {
    kept_.emplace();
    for (Index member = 0; member < members_.count(); ++member) {
      const auto rows = members_.rows_of(member);
      for (const Index row : rows) {
        for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
          if (matrix.column_indices[k] < rows.front() || matrix.column_indices[k] > rows.back()) continue;
          inside.column_indices.push_back(matrix.column_indices[k]);
          kept_->push_back(k);
        }
        inside.end_row();
      }
    }
    if (std::ssize(*kept_) == matrix.entries()) kept_.reset();
  }
  const CsrView pattern = kept_ ? CsrView(inside) : matrix;
  for (PatternGroup& group : group_by_pattern(members_, pattern, max_direct_rows)) {
    for (const Index member : group.members) {
      in_order_ = in_order_ && members_.is_contiguous(member);
      value_starts_[member] = pattern.row_starts[members_.rows_of(member).front()];
    }
    groups_.push_back({std::make_shared<ValuePattern>(
                           places_in(group.pattern, members_.rows_of(group.members[0]), members_.first_row)),
                       std::move(group.members)});
  }
}

MemberSource::MemberSource(const std::vector<BatchGroup>& groups, Offset first_row) {
  std::vector<Index> sizes;
  const std::vector<Index> alike = first_of_same_shape(groups);
  std::vector<Index> group_of(groups.size(), -1);
  Offset next_value = 0;
  Offset next_row = first_row;
  for (std::size_t given = 0; given < groups.size(); ++given) {
    const BatchGroup& shape = groups[given];
    if (shape.count == 0 || shape.rows == 0) continue;
    check_member_size({next_row, shape.rows}, max_direct_rows, "a direct solve");
    next_row += Offset{shape.count} * shape.rows;
    Index& group = group_of[alike[given]];
    if (group < 0) {
      group = static_cast<Index>(groups_.size());
      groups_.push_back({std::make_shared<ValuePattern>(places_in(shape)), {}});
    }
    for (Index k = 0; k < shape.count; ++k, next_value += shape.values_per_member()) {
      groups_[group].members.push_back(static_cast<Index>(sizes.size()));
      sizes.push_back(shape.rows);
      value_starts_.push_back(next_value);
    }
  }
  members_ = consecutive_members(sizes, first_row);
}

void MemberSource::set_order(const Permutations& permutations, bool symmetric) {
  const auto& rows = permutations.rows.empty() ? permutations.columns : permutations.rows;
  const auto& columns = permutations.columns.empty() ? permutations.rows : permutations.columns;
  if (rows.empty()) return;
  if (rows.size() != members_.rows.size() || columns.size() != rows.size())
    reject("a permutation needs an entry for each of the rank's rows");
  if (symmetric && rows != columns) reject("Cholesky needs the same permutation of rows and columns");
  for (const MemberGroup& group : std::exchange(groups_, {})) {
    std::map<std::pair<std::vector<Index>, std::vector<Index>>, std::size_t> known;
    for (const Index member : group.members) {
      const auto within = [&](const auto& list) {
        return order_within(list, members_.rows_of(member), members_.list[member].first_row);
      };
      const auto [found, is_new] = known.try_emplace({within(rows), within(columns)}, groups_.size());
      if (is_new) {
        auto pattern = std::make_shared<ValuePattern>(*group.pattern);
        pattern->order = {found->first.first, found->first.second};
        groups_.push_back({std::move(pattern), {}});
      }
      groups_[found->second].members.push_back(member);
    }
  }
}

MemberValues MemberSource::values_of(const Device& device, const CsrView& matrix) const {
  if (device.shares_host_memory() && in_order_ && !kept_ && matrix.values != nullptr) return {matrix.values};
  return {nullptr, [this, matrix](Index member, Scalar* to) {
            const auto rows = members_.rows_of(member);
            if (kept_) {
              const Offset end = member + 1 < members_.count() ? value_starts_[member + 1] : std::ssize(*kept_);
              for (Offset k = value_starts_[member]; k < end; ++k) *to++ = matrix.values[(*kept_)[k]];
            } else if (in_order_) {
              std::copy(matrix.values + value_starts_[member], matrix.values + matrix.row_starts[rows.back() + 1], to);
            } else {
              for (const Index row : rows) to = std::ranges::copy(matrix.values_of(row), to).out;
            }
          }};
}

}  // namespace sheaf
