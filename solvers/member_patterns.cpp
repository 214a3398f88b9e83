#include "solvers/member_patterns.hpp"

#include <unordered_map>

namespace sheaf {

std::vector<PatternGroup> group_by_pattern(const Members& members, const CsrView& matrix, Index max_rows) {
  std::vector<PatternGroup> groups;
  std::unordered_multimap<std::uint64_t, std::size_t> by_fingerprint;
  std::vector<Index> place_in_member(matrix.rows);
  MemberPattern pattern;
  std::size_t last = 0;

  const auto find_or_add = [&] {
    const std::uint64_t fingerprint =
        pattern_fingerprint(CsrView{pattern.rows(), pattern.rows(), pattern.row_starts.data(), pattern.columns.data()});
    for (auto [match, end] = by_fingerprint.equal_range(fingerprint); match != end; ++match) {
      if (groups[match->second].pattern == pattern) return match->second;
    }
    MemberPattern& added = groups.emplace_back(PatternGroup{pattern, {}}).pattern;
    for (Index row = 0; row < added.rows(); ++row) {
      for (Index k = added.row_starts[row]; k < added.row_starts[row + 1]; ++k) {
        if (added.columns[k] == row) added.diagonal_entries.push_back(k);
      }
    }
    return by_fingerprint.emplace(fingerprint, groups.size() - 1)->second;
  };

  for (Index member = members.spanning; member < members.count(); ++member) {
    const auto rows = members.rows_of(member);
    if (std::ssize(rows) > max_rows) continue;
    pattern.row_starts.assign(1, 0);
    for (Index i = 0; i < std::ssize(rows); ++i) {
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
  }
  return groups;
}

}  // namespace sheaf
