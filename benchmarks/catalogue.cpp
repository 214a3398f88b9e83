#include "benchmarks/catalogue.hpp"

#include <algorithm>

#include "benchmarks/dense/task.hpp"
#include "benchmarks/problems.hpp"
#include "tools/batch_folder.hpp"
#include "tools/matrix_market.hpp"

namespace sheaf::bench {
namespace {

Csr to_csr(io::Matrix matrix) {
  return {matrix.columns, std::move(matrix.row_starts), std::move(matrix.column_indices), std::move(matrix.values)};
}

/// The positive number that follows `prefix` and ends the name, or 0 if the name is of another form.
int size_after(std::string_view name, std::string_view prefix, int limit) {
  if (!name.starts_with(prefix)) return 0;
  return whole_number(name.substr(prefix.size()), 1, limit, "'" + std::string(name) + "' needs a size");
}

std::optional<Csr> scalar_grid(const std::string& name, std::uint64_t seed) {
  if (const int side = size_after(name, "p7:", 640)) return problems::grid(side, 7, 1, seed);
  if (const int side = size_after(name, "p27:", 400)) return problems::grid(side, 27, 1, seed);
  return std::nullopt;
}

std::optional<Csr> generated_member(const std::string& name, std::uint64_t seed) {
  const std::size_t colon = name.find(':', std::string_view("band:").size());
  const int rows = size_after(name.substr(0, colon), "band:", 1 << 15);
  if (rows == 0) return scalar_grid(name, seed);
  const std::string bands = colon == std::string::npos ? "" : name.substr(colon + 1);
  return problems::band(rows, whole_number(bands, 0, rows - 1, "'" + name + "' needs bands"), seed);
}

}  // namespace

Rows load_matrix(const std::string& name) {
  if (std::optional<Csr> grid = scalar_grid(name, 0)) return share_of(std::move(*grid));
  if (const int side = size_after(name, "b3:", 200)) return share_of(problems::grid(side, 27, 3), 3);
  if (const int scale = size_after(name, "rmat:", 26)) return share_of(problems::power_law(scale));
  constexpr int max_points = 1 << 26;
  if (const int points = size_after(name, "morton:", max_points)) {
    return share_of(problems::nearest_neighbours(points, false));
  }
  if (const int points = size_after(name, "shuffled:", max_points)) {
    return share_of(problems::nearest_neighbours(points, true));
  }
  return share_of(to_csr(io::read_matrix(name)));
}

Batch load_batch(const std::string& name) {
  const std::size_t times = name.find('x');
  if (times == std::string::npos) throw io::InputError("'" + name + "' is not of the form COUNTxNAME");
  const Offset total = size_after(name.substr(0, times), "", 1 << 26);
  const std::string source = name.substr(times + 1);

  Batch batch;
  std::vector<Csr> kinds;
  std::vector<std::vector<Scalar>> sides;
  batch.symmetric = scalar_grid(source, 0).has_value();
  const bool generated = generated_member(source, 0).has_value();
  constexpr int generated_kinds = 97;
  for (int seed = 0; generated && seed < std::min<Offset>(total, generated_kinds); ++seed) {
    kinds.push_back(generated_member(source, seed).value());
    sides.emplace_back();
  }
  for (io::Member& member : generated ? std::vector<io::Member>{} : io::read_batch_folder(source)) {
    kinds.push_back(to_csr(std::move(member.matrix)));
    sides.push_back(std::move(member.right_hand_side));
  }

  const auto first = static_cast<Index>(total * rank() / rank_count());
  const auto count = static_cast<Index>(total * (rank() + 1) / rank_count()) - first;
  Rows& rows = batch.rows;
  rows.local = problems::block_diagonal(kinds, count, first);
  rows.own_columns = rows.local.rows();
  for (Index member = 0; member < first; ++member) rows.first_column += kinds[member % kinds.size()].rows();
  if (first > 0) std::ranges::for_each(rows.local.column_indices, [&](Index& column) { column += rows.first_column; });
  batch.starts = {0};
  for (Index member = first; member < first + count; ++member) {
    const std::vector<Scalar>& side = sides[member % kinds.size()];
    batch.b.insert(batch.b.end(), side.begin(), side.end());
    batch.starts.push_back(batch.starts.back() + kinds[member % kinds.size()].rows());
    batch.b.resize(batch.starts.back(), 1);
  }
  return batch;
}

std::vector<BatchGroup> groups_of(const Batch& batch) {
  const Csr& matrix = batch.rows.local;
  std::vector<BatchGroup> groups;
  BatchGroup member{BatchGroup::Form::csr, 1};
  for (std::size_t k = 1; k < batch.starts.size(); ++k) {
    const Index first = batch.starts[k - 1];
    const Index start = matrix.row_starts[first];
    member.rows = batch.starts[k] - first;
    member.row_starts.assign(matrix.row_starts.begin() + first, matrix.row_starts.begin() + batch.starts[k] + 1);
    member.columns.assign(matrix.column_indices.begin() + start,
                          matrix.column_indices.begin() + member.row_starts.back());
    for (Index& row_start : member.row_starts) row_start -= start;
    for (Index& column : member.columns) column -= first + batch.rows.first_column;
    if (!groups.empty() && groups.back().row_starts == member.row_starts && groups.back().columns == member.columns) {
      ++groups.back().count;
    } else {
      groups.push_back(member);
    }
  }
  return groups;
}

}  // namespace sheaf::bench
