// The kinds of work that sheaf-bench measures. Each call is collective, and adds one problem's cases to the report.
#pragma once

#include <algorithm>

#include "benchmarks/catalogue.hpp"
#include "benchmarks/report.hpp"

namespace sheaf::bench {

/// For the Krylov suites.
struct SolverChoices {
  /// Where a list is empty, each suite takes its own.
  std::vector<std::string> methods;
  std::vector<std::string> preconditioners;
  /// Times only Sheaf's steady solves and new values.
  bool brief = false;
  /// If not 0, batches are solved by KSPMatSolve() for this many right-hand sides.
  int columns = 0;
};

struct Run : SolverChoices {
  Report report;
  /// Whether to time PETSc's own types, which run on the CPU.
  bool host_peers = true;
  std::string dense_type = "double";
  /// Values of TridiagonalSettings::part_length to time.
  std::vector<Index> part_lengths = {};
  /// The parts of the smoother suite to run, or none for all.
  std::vector<std::string> smoother_parts = {};
  /// Who takes part in the suites of products and multigrid, or none for the usual ones.
  std::vector<std::string> contenders = {};
  MatrixStore matrices = {};

  bool enters(const std::string& contender, bool usually = true) const {
    return contenders.empty() ? usually : std::ranges::count(contenders, contender) > 0;
  }
};

void measure_blas(Run& run, const std::string& name);
void measure_vectors(Run& run, const std::string& size);
void measure_product(Run& run, const std::string& name);
void measure_cg(Run& run, const std::string& name);
void measure_batch(Run& run, const std::string& name);
void measure_direct(Run& run, const std::string& name);
void measure_dense(Run& run, const std::string& item);
void measure_lines(Run& run, const std::string& name);
void measure_line_pc(Run& run, const std::string& name);
void measure_line_grid(Run& run, const std::string& name);
void measure_triangle(Run& run, const std::string& name);
void measure_smoother(Run& run, const std::string& name);
void measure_solution(Run& run, const std::string& name);
void measure_square(Run& run, const std::string& name);
void measure_galerkin(Run& run, const std::string& name);
void measure_dense_product(Run& run, const std::string& name);
void measure_multigrid(Run& run, const std::string& name);
void measure_scaling(Run& run, const std::string& name);

/// Throws if the smoother suite has no part with one of these names.
void check_smoother_parts(const std::vector<std::string>& names);

}  // namespace sheaf::bench
