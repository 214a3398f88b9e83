// Sheaf's LU inside your own Kokkos kernels: one implicit step of stiff chemistry in every cell.
//
// Species s turns into species s + 1 and back, at rates that differ from cell to cell, so dy/dt = J y. A backward Euler
// step solves (I - dt J) y_new = y. A small mechanism gets a thread for each cell, and a large one a team.
#include <Kokkos_Core.hpp>
#include <cstdio>

#include "kernels/dense/member.hpp"

namespace dense = sheaf::dense;

/// A row for each cell and a column for each species.
using State = Kokkos::View<double**>;
/// For each cell, 0 or the step at which its factorisation failed.
using Statuses = Kokkos::View<int*>;

constexpr int cells = 1000;

/// The rate from one species to another, times dt.
KOKKOS_INLINE_FUNCTION double rate(int cell, int from, int to) {
  return to == from + 1 ? (1 + cell % 7) * (from % 3 == 0 ? 1000.0 : 0.5) : to == from - 1 ? 2.0 : 0.0;
}

/// Entry (i, j) of I - dt J.
KOKKOS_INLINE_FUNCTION double entry(int cell, int species, int i, int j) {
  if (i != j) return -rate(cell, j, i);
  return 1 + (j > 0 ? rate(cell, j, j - 1) : 0) + (j + 1 < species ? rate(cell, j, j + 1) : 0);
}

/// The same code serves one thread and a team, whose threads all call it.
template <class Workers>
KOKKOS_INLINE_FUNCTION int advance(const Workers& workers, int cell, const dense::MatrixView<double>& a,
                                   const dense::Pivots& pivots, const State& y) {
  dense::assign(workers, a, [&](int i, int j) { return entry(cell, a.rows, i, j); });
  const int status = static_cast<int>(dense::factor_lu(workers, a, pivots));
  if (status == 0) dense::solve_lu(workers, a, pivots, dense::view_of(Kokkos::subview(y, cell, Kokkos::ALL)));
  return status;
}

/// Each thread keeps its matrix in local arrays.
template <int Species>
void step_by_threads(const State& y, const Statuses& statuses) {
  Kokkos::parallel_for(
      "chemistry by threads", Kokkos::RangePolicy<>(0, cells), KOKKOS_LAMBDA(int cell) {
        double a[Species * Species];
        sheaf::Index pivots[Species];
        statuses(cell) = advance(dense::Serial{}, cell, {a, Species, Species}, {pivots, Species, 1}, y);
      });
}

/// Each team keeps its matrix in scratch memory.
void step_by_teams(const State& y, const Statuses& statuses) {
  using Policy = Kokkos::TeamPolicy<>;
  using Scratch = Kokkos::DefaultExecutionSpace::scratch_memory_space;
  using Matrix = Kokkos::View<double**, Kokkos::LayoutLeft, Scratch, Kokkos::MemoryUnmanaged>;
  using Pivots = Kokkos::View<sheaf::Index*, Scratch, Kokkos::MemoryUnmanaged>;
  const int species = static_cast<int>(y.extent(1));
  const auto bytes = Kokkos::PerTeam(Matrix::shmem_size(species, species) + Pivots::shmem_size(species));
  Kokkos::parallel_for(
      "chemistry by teams", Policy(cells, Kokkos::AUTO).set_scratch_size(0, bytes),
      KOKKOS_LAMBDA(const Policy::member_type& team) {
        const int cell = team.league_rank();
        const Matrix a(team.team_scratch(0), species, species);
        const Pivots pivots(team.team_scratch(0), species);
        const int status = advance(dense::TeamOf(team), cell, dense::view_of(a), dense::view_of(pivots), y);
        if (team.team_rank() == 0) statuses(cell) = status;
      });
}

/// Takes one step from equal amounts of every species, and checks the equations on the host.
bool is_right(const char* name, int species, void (*step)(const State&, const Statuses&)) {
  const State y("amounts", cells, species);
  const Statuses statuses("statuses", cells);
  Kokkos::deep_copy(y, 1.0);
  step(y, statuses);

  const auto amounts = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), y);
  const auto failed = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), statuses);
  int solved = 0;
  for (int cell = 0; cell < cells; ++cell) {
    bool holds = failed(cell) == 0;
    for (int i = 0; i < species; ++i) {
      double residual = -1;
      for (int j = 0; j < species; ++j) residual += entry(cell, species, i, j) * amounts(cell, j);
      holds = holds && std::abs(residual) < 1e-11;
    }
    solved += holds;
  }
  std::printf("%s: %d of %d cells with %d species solved\n", name, solved, cells, species);
  return solved == cells;
}

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const bool by_threads = is_right("threads", 5, step_by_threads<5>);
  const bool by_teams = is_right("teams", 53, step_by_teams);
  return by_threads && by_teams ? 0 : 1;
}
