// Ten times the rows take at most about ten times the memory, on the host and on the device.
//
//   -rows N   the smaller size
#include <map>
#include <random>

#include "kernels/backend/peak_memory.hpp"
#include "kernels/blas/matrix.hpp"
#include "mpi/colouring.hpp"
#include "mpi/distributed_dense_product.hpp"
#include "mpi/distributed_product.hpp"
#include "mpi/distributed_transpose.hpp"
#include "solvers/amg_solver.hpp"
#include "solvers/direct_solver.hpp"
#include "solvers/ilu_solver.hpp"
#include "solvers/krylov_solver.hpp"
#include "solvers/line_solver.hpp"
#include "solvers/sor_solver.hpp"
#include "tests/allocation/heap.hpp"
#include "tests/allocation/system.hpp"

namespace sheaf::test {
namespace {

enum class Pattern { strip, tiny_members, distinct_members, isolated_rows, long_row, arrow };
constexpr const char* pattern_names[] = {"Strip", "TinyMembers", "DistinctMembers", "IsolatedRows", "LongRow", "Arrow"};

/// Diagonally dominant, and symmetric but for the long row.
Csr matrix_of(Pattern pattern, Index rows) {
  std::vector<std::map<Index, Scalar>> entries(rows);
  const auto join = [&](Index row, Index column) {
    if (column >= 0 && column != row) entries[row][column] = entries[column][row] = -1;
  };
  std::mt19937 random(1);
  for (Index row = 0; row < rows; ++row) {
    if (pattern == Pattern::isolated_rows) continue;
    if (pattern == Pattern::distinct_members) {
      if (row % 10 > 0) join(row, row - 1 - Index(random() % (row % 10)));
      continue;
    }
    if (row % (pattern == Pattern::tiny_members ? 2 : 5) > 0) join(row, row - 1);
    if (pattern != Pattern::tiny_members) join(row, row - 5);
    if (pattern == Pattern::long_row) entries.back()[row] = -1;
    if (pattern == Pattern::arrow) join(row, rows - 1);
  }
  Csr matrix{.columns = rows, .column_indices = {}, .values = {}};
  for (Index row = 0; row < rows; ++row) {
    entries[row][row] = 0;
    entries[row][row] = Scalar(entries[row].size()) - 0.5;
    for (const auto& [column, value] : entries[row]) matrix.add(column, value);
    matrix.end_row();
  }
  return matrix;
}

void multiply_vector(const System& system) {
  for (const bool transposed : {false, true}) {
    DistributedMatrix matrix(device(), world(), {transposed});
    matrix.assign(system.matrix);
    matrix.multiply(system.b.data(), system.x.data());
  }
}

void multiply_dense(const System& system) {
  DistributedDenseProduct product(device(), world(), {});
  product.assign(system.on_device);
  product.multiply({system.b.data(), system.x.data(), 1, DenseOrder::row_major, 1, 1});
}

void transpose(const System& system) { DistributedTranspose(device(), world()).transpose(system.on_device); }

template <int Factors>
void multiply_sparse(const System& system) {
  DistributedProduct(device(), world()).multiply(DistributedFactors(Factors, {system.on_device}));
}

void use_blas(const System& system) {
  const Csr& rows = system.matrix.owned;
  blas::Matrix<Scalar> a(device(), {}, {rows.rows(), rows.columns, std::ssize(rows.values)}, rows.row_starts.data(),
                         rows.column_indices.data(), rows.values.data());
  a.expect(blas::Operation::vector_product, {}, 1000);
  a.optimize();
  (a + blas::transpose(a)).multiply(system.b.data(), system.x.data());
  a.solve({.structure = blas::Structure::triangular}, 1, system.b.data(), system.x.data());
}

template <Method Which, Preconditioner Kind>
void iterate(const System& system) {
  KrylovSolver solver(device(), world(), Which);
  solver.set_matrix(system.matrix, Kind);
  solver.solve({.max_iterations = 2}, system.b.data(), system.x.data());
  solver.census(3);
}

template <Storage Kind>
void factor(const System& system) {
  DirectSolver solver(device(), world(), {.storage = Kind});
  solver.factor(system.matrix);
  solver.solve(system.b.data(), system.x.data());
}

template <class Solver, auto Settings>
void precondition(const System& system) {
  Solver solver(device(), world(), Settings());
  if constexpr (std::is_same_v<Solver, LineSolver>) {
    solver.factor({system.matrix});
  } else {
    solver.set_matrix(BlockRows{system.matrix});
  }
  for (const bool transposed : {false, true}) solver.apply(system.b.data(), system.x.data(), transposed);
}

SorSettings plain_sor() { return {}; }
IluSettings filled_ilu() { return {.levels = 1}; }
IluSettings coloured_ilu() { return {.order = IluOrder::multicolour}; }
LineSettings line_sweeps() { return {.relaxation = Relaxation::symmetric}; }
AmgSettings small_multigrid() { return {.hierarchy = {.coarsest_rows = 10}}; }

struct Feature {
  const char* name;
  void (*use)(const System&);
  /// The result itself is dense for later patterns.
  Pattern last = Pattern::arrow;
  friend void PrintTo(const Feature& feature, std::ostream* out) { *out << feature.name; }
};

const Feature features[] = {
    {"VectorProduct", multiply_vector},
    {"DenseProduct", multiply_dense},
    {"Transpose", transpose},
    {"TwoFactors", multiply_sparse<2>, Pattern::long_row},
    {"ThreeFactors", multiply_sparse<3>, Pattern::long_row},
    {"Blas", use_blas},
    {"Colouring", [](const System& system) { colour_rows(device(), world(), system.matrix); }},
    {"ColumnColouring", [](const System& system) { colour_columns(device(), world(), system.matrix); },
     Pattern::isolated_rows},
    {"Cg", iterate<Method::cg, Preconditioner::jacobi>},
    {"Bicgstab", iterate<Method::bicgstab, Preconditioner::sor>},
    {"Gmres", iterate<Method::gmres, Preconditioner::ilu>},
    {"Idr", iterate<Method::idr, Preconditioner::block_jacobi>},
    {"Lu", factor<Storage::automatic>, Pattern::isolated_rows},
    {"Sor", precondition<SorSolver, plain_sor>},
    {"FilledIlu", precondition<IluSolver, filled_ilu>},
    {"ColouredIlu", precondition<IluSolver, coloured_ilu>},
    {"Lines", precondition<LineSolver, line_sweeps>},
    {"Multigrid", precondition<AmgSolver, small_multigrid>},
};

/// The peaks on the host and on the device, summed over the ranks.
std::array<Offset, 2> memory_for(const Feature& feature, Pattern pattern, Index rows) {
  const System system(matrix_of(pattern, rows));
  const PeakMemory on_device(device());
  const Offset before = live_bytes();
  take_peak_bytes();
  feature.use(system);
  std::array<Offset, 2> peaks{take_peak_bytes() - before, Offset(on_device.bytes())};
  world().sum(peaks);
  return peaks;
}

class Growth : public testing::TestWithParam<Feature> {};
INSTANTIATE_TEST_SUITE_P(Each, Growth, testing::ValuesIn(features), [](const auto& info) { return info.param.name; });

TEST_P(Growth, TenTimesTheRows) {
  PetscInt rows = 500;
  ok(PetscOptionsGetInt(nullptr, nullptr, "-rows", &rows, nullptr));
  // Containers double, and a larger matrix may take another layout.
  constexpr Offset most_growth = 16;
  constexpr Offset negligible = 64 << 10;
  for (int pattern = 0; pattern <= int(GetParam().last); ++pattern) {
    const auto small = memory_for(GetParam(), Pattern(pattern), rows);
    const auto large = memory_for(GetParam(), Pattern(pattern), 10 * rows);
    EXPECT_LE(large[0], most_growth * small[0] + negligible) << "on the host, for " << pattern_names[pattern];
    EXPECT_LE(large[1], most_growth * small[1] + negligible) << "on the device, for " << pattern_names[pattern];
  }
}

}  // namespace
}  // namespace sheaf::test
