#include "solvers/member_patterns.hpp"

#include <memory>
#include <unordered_map>

#include "kernels/sparse/batch_matrix_layout.hpp"

namespace sheaf {
namespace {

void find_diagonal(MemberPattern& pattern) {
  for (Index row = 0; row < pattern.rows(); ++row) {
    for (Index k = pattern.row_starts[row]; k < pattern.row_starts[row + 1]; ++k) {
      if (pattern.columns[k] == row) pattern.diagonal_entries.push_back(k);
    }
  }
}

/// Without members.
PatternGroup pattern_of(const BatchGroup& group, bool transposed, Index block_size) {
  std::vector<Index> tables;
  const MemberShape shape = transposed ? transposed_shape_of(group, tables) : shape_of(group);
  PatternGroup result{{{0}, {}, {}}, {}};
  for (Index i = 0; i < shape.rows; ++i) {
    if (block_size > 1 && i % block_size == 0) result.pattern.block_starts.push_back(i);
    const BatchRow row = shape.row(i);
    for (Index k = 0; k < row.count; ++k) {
      result.pattern.columns.push_back(row.column(k));
      result.value_places.push_back(row.place(k));
    }
    result.pattern.row_starts.push_back(result.pattern.entries() + row.count);
  }
  find_diagonal(result.pattern);
  return result;
}

}  // namespace

std::vector<PatternGroup> group_by_pattern(const Members& members, const CsrView& matrix, Index max_rows,
                                           Index block_size) {
  std::vector<PatternGroup> groups;
  std::unordered_multimap<std::uint64_t, std::size_t> by_fingerprint;
  // Left unset, since a batch with one pattern touches almost none of it.
  const auto place_in_member = std::make_unique_for_overwrite<Index[]>(matrix.rows);
  std::vector<Index> group_of(members.count());
  MemberPattern pattern;
  std::size_t last = 0;

  const auto find_or_add = [&] {
    const std::uint64_t fingerprint =
        pattern_fingerprint(CsrView{pattern.rows(), pattern.rows(), pattern.row_starts.data(), pattern.columns.data()});
    for (auto [match, end] = by_fingerprint.equal_range(fingerprint); match != end; ++match) {
      if (groups[match->second].pattern == pattern) return match->second;
    }
    find_diagonal(groups.emplace_back(PatternGroup{pattern, {}}).pattern);
    return by_fingerprint.emplace(fingerprint, groups.size() - 1)->second;
  };

  for (Index member = members.spanning; member < members.count(); ++member) {
    const auto rows = members.rows_of(member);
    if (std::ssize(rows) > max_rows) continue;
    const Index model = members.models.empty() ? -1 : members.models[member];
    if (model >= 0 && (block_size == 1 || (rows.front() - members.rows_of(model).front()) % block_size == 0)) {
      groups[group_of[member] = group_of[model]].members.push_back(member);
      continue;
    }
    pattern.row_starts.assign(1, 0);
    pattern.block_starts.clear();
    for (Index i = 0; i < std::ssize(rows); ++i) {
      if (block_size > 1 && (i == 0 || rows[i] / block_size != rows[i - 1] / block_size))
        pattern.block_starts.push_back(i);
      place_in_member[rows[i]] = i;
      pattern.row_starts.push_back(pattern.row_starts.back() + matrix.length(rows[i]));
    }
    pattern.columns.resize(pattern.entries());
    Index* next = pattern.columns.data();
    for (const Index row : rows) {
      for (const Index column : matrix.columns_of(row)) *next++ = place_in_member[column];
    }
    if (groups.empty() || groups[last].pattern != pattern) last = find_or_add();
    groups[last].members.push_back(member);
    group_of[member] = static_cast<Index>(last);
  }
  return groups;
}

std::vector<PatternGroup> group_by_pattern(std::span<const BatchGroup> batch, bool transposed, Index max_rows,
                                           Index max_entries, Index block_size) {
  std::vector<PatternGroup> groups;
  const std::vector<Index> same = first_of_same_shape(batch);
  std::vector<Index> group_of(batch.size(), -1);
  Index member = 0;
  Offset first_value = 0;
  for (std::size_t index = 0; index < batch.size(); ++index) {
    const BatchGroup& declared = batch[index];
    const Offset size = declared.values_per_member();
    Index& chosen = group_of[same[index]];
    if (chosen < 0 && declared.count > 0 && declared.rows <= max_rows && entries_per_member(declared) <= max_entries) {
      chosen = static_cast<Index>(groups.size());
      groups.push_back(pattern_of(declared, transposed, block_size));
    }
    for (Index k = 0; chosen >= 0 && k < declared.count; ++k) {
      groups[chosen].members.push_back(member + k);
      groups[chosen].first_values.push_back(first_value + k * size);
    }
    member += declared.count;
    first_value += declared.count * size;
  }
  return groups;
}

}  // namespace sheaf
