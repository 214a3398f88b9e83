#include "benchmarks/catalogue.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "benchmarks/dense/task.hpp"
#include "benchmarks/multigrid_problems.hpp"
#include "benchmarks/problems.hpp"
#include "examples/collisions.h"
#include "kernels/backend/error.hpp"
#include "tools/batch_folder.hpp"
#include "tools/matrix_market.hpp"
#include "tools/petsc_binary.hpp"

namespace sheaf::bench {
namespace {

Csr to_csr(io::Matrix matrix) {
  return {matrix.columns, std::move(matrix.row_starts), std::move(matrix.column_indices), std::move(matrix.values)};
}

bool is_symmetric(const CsrView& matrix) {
  if (matrix.rows != matrix.columns) return false;
  const std::vector<Scalar> scales = diagonal(matrix);
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k) {
      const Index other = matrix.column_indices[k];
      const Scalar difference = matrix.values[k] - problems::value_at(matrix, other, row);
      if (std::fabs(difference) > 1e-12 * std::sqrt(std::fabs(scales[row] * scales[other]))) return false;
    }
  }
  return true;
}

/// The positive number that follows `prefix` and ends the name, or 0 if the name is of another form.
int size_after(std::string_view name, std::string_view prefix, int limit, int least = 1) {
  if (!name.starts_with(prefix)) return 0;
  return whole_number(name.substr(prefix.size()), least, limit, "'" + std::string(name) + "' needs a size");
}

std::optional<Csr> scalar_grid(const std::string& name, std::uint64_t seed) {
  if (const int side = size_after(name, "p7:", 640)) return problems::grid(side, 7, 1, seed);
  if (const int side = size_after(name, "p27:", 400)) return problems::grid(side, 27, 1, seed);
  return std::nullopt;
}

/// Tridiagonal, but for a full last row.
Csr bordered(Index rows) {
  Csr matrix = problems::rows_of(problems::band(rows, 1, 0), 0, rows - 1);
  for (Index column = 0; column < rows; ++column) matrix.add(column, 1 + problems::uniform(column));
  matrix.end_row();
  return matrix;
}

std::optional<Csr> generated_member(const std::string& name, std::uint64_t seed) {
  const std::size_t colon = name.find(':', std::string_view("band:").size());
  const int rows = size_after(name.substr(0, colon), "band:", 1 << 15);
  if (rows == 0) return scalar_grid(name, seed);
  const std::string bands = colon == std::string::npos ? "" : name.substr(colon + 1);
  return problems::band(rows, whole_number(bands, 0, rows - 1, "'" + name + "' needs bands"), seed);
}

/// Ions and electrons alternate in a plasma.
bool add_collisions(const std::string& name, std::uint64_t seed, RepeatedBatch& members) {
  if (name != "ion" && name != "electron" && name != "plasma") return false;
  const bool is_ion = name == "plasma" ? seed % 2 == 0 : name == "ion";
  const auto spread = [&](int draw) { return problems::uniform(3 * seed + draw) - 0.5; };
  const Species species{(is_ion ? ion_collisions : electron_collisions) * (1 + spread(0)), spread(1),
                        1 + spread(2) / 2};
  Csr& matrix = members.kinds.emplace_back();
  std::vector<Scalar>& side = members.sides.emplace_back();
  matrix.columns = VELOCITIES;
  for (int row = 0; row < VELOCITIES; ++row) {
    std::array<int, 9> columns{};
    std::array<double, 9> values{};
    const int length = CollisionRow(species, row, columns.data(), values.data());
    for (int k = 0; k < length; ++k) matrix.add(columns[k], values[k]);
    matrix.end_row();
    side.push_back(Beam(row, species.flow, species.temperature));
  }
  return true;
}

/// Adds the different systems that `count` members of this name repeat.
void add_kinds(const std::string& name, Index count, RepeatedBatch& members) {
  members.symmetric = members.symmetric && (name.starts_with("p7:") || name.starts_with("p27:"));
  constexpr int generated_kinds = 97;
  for (int seed = 0; seed < std::min(count, generated_kinds); ++seed) {
    if (add_collisions(name, seed, members)) continue;
    std::optional<Csr> matrix = generated_member(name, seed);
    if (matrix) {
      members.sides.emplace_back(matrix->rows(), 1);
      members.kinds.push_back(std::move(*matrix));
      continue;
    }
    for (io::Member& member : io::read_batch_folder(name)) {
      member.right_hand_side.resize(member.matrix.rows, 1);
      members.sides.push_back(std::move(member.right_hand_side));
      members.kinds.push_back(to_csr(std::move(member.matrix)));
    }
    return;
  }
}

/// Removes a final @SHIFT from the name.
double take_shift(std::string& name) {
  const std::size_t at = name.rfind('@');
  if (at == std::string::npos || at + 1 == name.size()) return 0;
  char* end = nullptr;
  const double shift = std::strtod(&name[at + 1], &end);
  if (*end != '\0') return 0;
  name.resize(at);
  return shift;
}

void add_part(const std::string& name, RepeatedBatch& members) {
  const std::size_t times = name.find('x');
  if (times == std::string::npos) throw io::InputError("'" + name + "' is not of the form COUNTxNAME");
  const Index count = size_after(name.substr(0, times), "", 1 << 26);
  std::string source = name.substr(times + 1);
  const double shift = take_shift(source);
  const auto first = static_cast<Index>(members.kinds.size());
  add_kinds(source, count, members);
  const std::span<Csr> added = std::span(members.kinds).subspan(first);
  for (Csr& kind : added) {
    for (Index row = 0; row < kind.rows(); ++row) {
      for (Index at = kind.row_starts[row]; at < kind.row_starts[row + 1]; ++at)
        kind.values[at] *= kind.column_indices[at] == row ? 1 + shift : 1;
    }
  }
  for (Index member = 0; member < count; ++member) members.order.push_back(first + member % Index(added.size()));
}

}  // namespace

Rows load_matrix(const std::string& name) {
  const auto laplacian = [](Csr whole, int block_size = 1) {
    return share_of(std::move(whole), block_size, MatrixKind::laplacian);
  };
  const auto on_cube = [](Rows rows) {
    rows.side = static_cast<int>(std::lround(std::cbrt(double(rows.local.columns) / rows.block_size)));
    return rows;
  };
  if (std::optional<Csr> grid = scalar_grid(name, 0)) return on_cube(laplacian(std::move(*grid)));
  if (const int side = size_after(name, "b3:", 200)) return on_cube(laplacian(problems::grid(side, 27, 3), 3));
  if (const int side = size_after(name, "jumps:", 640)) return on_cube(laplacian(problems::coefficient_jumps(side)));
  if (const int side = size_after(name, "stretched:", 640)) return on_cube(laplacian(problems::stretched_cube(side)));
  if (const int side = size_after(name, "elasticity:", 200, 2))
    return on_cube(share_of(problems::elasticity(side), 3, MatrixKind::symmetric));
  if (const int scale = size_after(name, "rmat:", 26)) return share_of(problems::power_law(scale));
  constexpr int max_points = 1 << 26;
  if (const int rows = size_after(name, "bordered:", max_points)) return share_of(bordered(rows));
  if (const int points = size_after(name, "morton:", max_points)) {
    return laplacian(problems::nearest_neighbours(points, false));
  }
  if (const int points = size_after(name, "shuffled:", max_points)) {
    return laplacian(problems::nearest_neighbours(points, true));
  }
  Csr whole = to_csr(io::is_petsc_binary(name) ? io::read_petsc_system(name).matrix : io::read_matrix(name));
  const MatrixKind kind = is_symmetric(whole) ? MatrixKind::symmetric : MatrixKind::general;
  return share_of(std::move(whole), 1, kind);
}

Rows& MatrixStore::get(const std::string& name) {
  if (!kept_.contains(name)) kept_.emplace(name, load_matrix(name));
  return kept_.at(name);
}

std::vector<std::string> parts_of(const std::string& name) {
  std::vector<std::string> parts(1);
  for (std::size_t at = 0; at < name.size(); ++at) {
    // A '+' that no count follows belongs to a path or a shift.
    const std::size_t after = name.find_first_not_of("0123456789", at + 1);
    if (name[at] == '+' && after != std::string::npos && after > at + 1 && name[after] == 'x') {
      parts.emplace_back();
    } else {
      parts.back() += name[at];
    }
  }
  return parts;
}

RepeatedBatch load_members(const std::string& name) {
  RepeatedBatch members;
  const std::vector<std::string> parts = parts_of(name);
  for (const std::string& part : parts) add_part(part, members);
  std::vector<Index>& order = members.order;
  for (std::size_t k = 1; parts.size() > 1 && k < order.size(); ++k)
    std::swap(order[k], order[static_cast<std::size_t>(problems::uniform(k) * double(k + 1))]);
  narrow(members.rows(), "rows");

  const auto start = [&](int part) { return order.begin() + std::ssize(order) * part / rank_count(); };
  std::for_each(start(0), start(rank()), [&](Index kind) { members.first_row += members.kinds[kind].rows(); });
  order = std::vector<Index>(start(rank()), start(rank() + 1));
  return members;
}

Batch assemble(const RepeatedBatch& members) {
  Batch batch{{problems::block_diagonal(members.kinds, members.order)}, members.right_hand_side(), {0}};
  Rows& rows = batch.rows;
  rows.own_columns = rows.local.rows();
  rows.first_column = members.first_row;
  if (rows.first_column > 0) {
    for (Index& column : rows.local.column_indices) column += rows.first_column;
  }
  for (const Index kind : members.order) batch.starts.push_back(batch.starts.back() + members.kinds[kind].rows());
  return batch;
}

}  // namespace sheaf::bench
