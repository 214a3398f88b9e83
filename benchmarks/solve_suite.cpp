// Krylov solves of one large system.
#include "benchmarks/suites.hpp"
#include "benchmarks/variant.hpp"
#include "benchmarks/vendor.hpp"

namespace sheaf::bench {

void measure_cg(Run& run, const std::string& name) {
  const std::vector<Family> families =
      choose_families(or_else(run.methods, {"cg"}), or_else(run.preconditioners, {"jacobi"}), true);
  Rows& rows = run.matrices.get(name);
  const std::vector<Scalar> b(rows.local.rows(), 1);
  const Owned<Mat> plain = make_matrix(rows, MATAIJ);
  const auto check = [&](const Scalar* x, Tolerance tolerance) { return residual_ratio(plain.get(), b, x, tolerance); };
  const TimedSolves solves(b, check);

  const auto measure = [&](const Variant& variant) {
    Case result{variant.name(), name, sum_over_ranks(rows.local.rows()), sum_over_ranks(CsrView(rows.local).entries())};
    const std::string_view preconditioner = variant.preconditioner.option;
    const auto make = [&](MatType type) { return make_matrix(rows, type, preconditioner == "pbjacobi"); };
    const auto add_peer = [&](MatType type, VecType vectors) {
      if (variant.method.peer == nullptr || run.brief) return;
      result.measurements.push_back(solves.measure(std::string(type) + ", " + variant.method.peer,
                                                   variant.make_solver(make(type).get(), true).get(), time_repeatedly,
                                                   vectors));
    };
    result.measurements = run.brief ? solves.measure_briefly(variant, make(MATAIJSHEAF).get())
                                    : solves.measure_in_full(variant, make(MATAIJSHEAF).get());
    // PETSc's other preconditioners run on the CPU.
    if (run.host_peers || preconditioner == "jacobi" || preconditioner == "none") add_peer(MATAIJSHEAF, VECSHEAF);
    const bool is_plain_cg = variant.method.option == "cg" && preconditioner == "jacobi";
    vendor::if_available([&] {
      if (!is_plain_cg || run.brief) return;
      const Tolerance tolerance = tolerance_of(variant.make_solver(plain.get(), true).get());
      const vendor::Peer peer = vendor::conjugate_gradients(rows.local, b, tolerance.relative);
      const double seconds = time_repeatedly(peer.run);
      result.measurements.push_back(
          {"cuSPARSE and cuBLAS", seconds, check(peer.result().data(), tolerance), peer.bytes, peer.iterations()});
    });
    if (run.host_peers) add_peer(MATAIJ, VECSTANDARD);
    // A CG iteration reads the values, and moves two vectors in the product and ten outside it.
    const double iterations = result.measurements[0].iterations.value_or(0);
    if (is_plain_cg)
      result.measurements.push_back(run.report.floor(8 * iterations * double(result.entries + 12 * result.rows)));
    return result;
  };
  for (const Family& family : families) {
    if (family[0].is_direct()) continue;
    std::vector<Case> cases;
    for (const Variant& variant : family) cases.push_back(measure(variant));
    report_family(run.report, family, std::move(cases));
  }
}

}  // namespace sheaf::bench
