// Products of sparse matrices: A times A, and the Galerkin product with a smoothed prolongator.
#include "benchmarks/multigrid_problems.hpp"
#include "benchmarks/products/trials.hpp"
#include "benchmarks/vendor.hpp"
#include "kernels/product/sparse_product.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::bench {
namespace {

using plugin::device;

/// The matrix times its aggregates, which have 6 unknowns each if its nodes have 3.
Rows smoothed_prolongator(const Rows& matrix) {
  const int height = matrix.block_size;
  const int width = height == 3 ? 6 : height;
  const Csr tentative = problems::aggregates(matrix.local.columns / height, height, width, matrix.side);
  const DeviceCsr left(device(), matrix.local);
  const DeviceCsr right(device(), tentative);
  const auto start = [&](int part) { return static_cast<Index>(share_start(tentative.columns / width, part)) * width; };
  return {to_host(device(), multiply(device(), {{left, false, height, height}, {right, false, height, width}})),
          start(rank() + 1) - start(rank()), start(rank()), width};
}

}  // namespace

void measure_square(Run& run, const std::string& name) {
  Rows& rows = run.matrices.get(name);
  require_square(rows, name);
  ProductTrials trials(name, rows);
  if (run.enters("sheaf")) trials.measure_library(false);
  if (run.enters("aijsheaf", run.host_peers)) trials.measure_petsc("sheaf, MatMatMult", MATAIJSHEAF);
  vendor::if_available([&] {
    using enum vendor::SquaringMethod;
    if (run.enters("cusparse")) trials.measure_peer("cuSPARSE", vendor::square(standard));
    if (run.enters("cusparse_alg2", !run.brief)) trials.measure_peer("cuSPARSE algorithm 2", vendor::square(smaller));
    if (run.enters("cusparse_alg3", !run.brief)) trials.measure_peer("cuSPARSE algorithm 3", vendor::square(in_chunks));
    if (run.enters("cusparse_reuse", !run.brief)) trials.measure_peer("cuSPARSE for reuse", vendor::square(reusable));
  });
#ifdef SHEAF_KOKKOS_SPGEMM
  if (run.enters("kokkos", run.host_peers) && rank_count() == 1)
    trials.measure_peer("Kokkos Kernels, unsorted", kokkos_kernels_square());
#endif
  if (run.enters("aij", run.host_peers)) trials.measure_petsc("aij", MATAIJ);
  trials.report(run.report);
}

void measure_galerkin(Run& run, const std::string& name) {
  Rows& rows = run.matrices.get(name);
  require_square(rows, name);
  Rows prolongator = smoothed_prolongator(rows);
  ProductTrials trials(name, rows, &prolongator);
  if (run.enters("sheaf")) {
    trials.measure_library(false);
    if (device().is_gpu()) trials.measure_library(true);
  }
  if (run.enters("aijsheaf", !run.brief)) trials.measure_petsc("sheaf, MatPtAP", MATAIJSHEAF);
  if (run.enters("aij", run.host_peers)) trials.measure_petsc("aij", MATAIJ);
  trials.report(run.report);
}

}  // namespace sheaf::bench
