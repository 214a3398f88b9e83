// The C++ library without PETSc: two independent systems in one matrix.
#include <cstdio>

#include "solvers/krylov_solver.hpp"

int main() {
  {
    const auto device = sheaf::open_device();
    const sheaf::Csr matrix{
        .columns = 3, .row_starts = {0, 2, 3, 5}, .column_indices = {0, 2, 1, 0, 2}, .values = {4, 1, 4, 1, 4}};
    const sheaf::Array<double> b(*device, "b", std::vector<double>{7, 8, 13});
    const sheaf::Array<double> x(*device, "x", 3);

    sheaf::KrylovSolver solver(*device, sheaf::Communicator(), sheaf::Method::cg);
    solver.set_matrix({.owned = matrix}, sheaf::Preconditioner::jacobi);
    const sheaf::SolveSummary summary = solver.solve({.relative_tolerance = 1e-10}, b.data(), x.data());
    if (!sheaf::is_converged(summary.outcome)) return 1;

    for (const sheaf::MemberReport& member : solver.reports()) {
      std::printf("member from row %ld: %d iterations\n", static_cast<long>(member.first_row), member.iterations);
    }
    for (const double value : x.to_host()) std::printf("%g\n", value);
  }
  sheaf::stop_kokkos();
}
