// Krylov solves of batches, with sheaflu beside them.
#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

#include "benchmarks/catalogue.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/variant.hpp"

namespace sheaf::bench {
namespace {

/// For pbjacobi: the largest, up to 4, that cuts every member into whole blocks.
int block_size_for(const RepeatedBatch& members) {
  Index divisor = 0;
  for (const Csr& kind : members.kinds) divisor = std::gcd(divisor, kind.rows());
  int size = 4;
  while (divisor % size != 0) --size;
  return size;
}

/// One batch, loaded once for all variants.
class BatchSolves {
 public:
  BatchSolves(const Run& run, const RepeatedBatch& members, int block_size)
      : run_(run),
        members_(members),
        b_(members.right_hand_side()),
        solves_(b_, [this](const Scalar* x, Tolerance tolerance) { return check(b_.data(), x, tolerance); }),
        declared_(make_sheafbatch(members, block_size)) {
    if (!run.brief) rows_ = assemble(members).rows;
    rows_.block_size = block_size;
  }

  Case measure(const Variant& variant, const std::string& name) {
    Case result{"batched " + variant.name(), name, sum_over_ranks(members_.rows()), sum_over_ranks(members_.entries())};
    if (run_.columns > 0) {
      result.work += ", " + std::to_string(run_.columns) + " columns";
      result.measurements = measure_columns(variant);
    } else {
      result.measurements = run_.brief ? solves_.measure_briefly(variant, declared_.get()) : measure_in_full(variant);
    }
    const Offset vectors = Offset{2} * std::max(1, run_.columns);
    result.measurements.push_back(run_.report.floor(8.0 * double(result.entries + vectors * result.rows)));
    return result;
  }

 private:
  double check(const Scalar* b, const Scalar* x, Tolerance tolerance) const {
    return world().largest_magnitude(error_ratio(members_, b, x, tolerance));
  }

  Owned<Mat> make(MatType type, const Variant& variant) {
    return make_matrix(rows_, type, variant.preconditioner.option == "pbjacobi");
  }

  bool has_peer(const Variant& variant) const {
    return run_.host_peers && !run_.brief && variant.method.peer != nullptr;
  }
  Owned<KSP> make_peer(const Variant& variant) { return variant.make_solver(make(MATAIJ, variant).get(), true); }
  static std::string peer_label(const Variant& variant) { return std::string("aij, ") + variant.method.peer; }

  std::vector<Measurement> measure_in_full(const Variant& variant) {
    std::vector<Measurement> all = solves_.measure_in_full(variant, make(MATAIJSHEAF, variant).get());
    const Timer second_call = [&](const std::function<void()>& solve) {
      solve();
      mark_values_new(declared_.get());
      return time_once(solve);
    };
    all.push_back(
        solves_.measure("sheaf, new values, sheafbatch", variant.make_solver(declared_.get()).get(), second_call));
    if (has_peer(variant))
      all.push_back(solves_.measure(peer_label(variant), make_peer(variant).get(), time_repeatedly, VECSTANDARD));
    return all;
  }

  /// The columns are in host memory, as PETSc's dense matrices are.
  std::vector<Measurement> measure_columns(const Variant& variant) {
    const std::size_t rows = b_.size();
    std::vector<Scalar> b;
    for (int column = 0; column < run_.columns; ++column)
      std::ranges::copy(members_.right_hand_side(column), std::back_inserter(b));
    std::vector<Scalar> x(b.size());
    const Owned<Mat> sides = make_dense(b, run_.columns);
    const Owned<Mat> solutions = make_dense(x, run_.columns);
    const auto together = [&](KSP solver) { must(KSPMatSolve(solver, sides.get(), solutions.get())); };
    const auto in_turn = [&](KSP solver) {
      for (int column = 0; column < run_.columns; ++column) {
        Vec side = nullptr;
        Vec solution = nullptr;
        must(MatDenseGetColumnVecRead(sides.get(), column, &side));
        must(MatDenseGetColumnVecWrite(solutions.get(), column, &solution));
        must(KSPSolve(solver, side, solution));
        must(MatDenseRestoreColumnVecWrite(solutions.get(), column, &solution));
        must(MatDenseRestoreColumnVecRead(sides.get(), column, &side));
      }
    };
    const auto measure = [&](const std::string& label, KSP solver, const auto& solve) {
      std::ranges::fill(x, std::numeric_limits<Scalar>::quiet_NaN());
      Measurement result{label, (run_.brief ? time_briefly : time_repeatedly)([&] { solve(solver); })};
      double worst = 0;
      for (int column = 0; column < run_.columns; ++column)
        worst = std::max(worst, check(b.data() + column * rows, x.data() + column * rows, tolerance_of(solver)));
      result.error_ratio = worst;
      return result;
    };
    const Owned<KSP> solver = variant.make_solver(declared_.get());
    std::vector<Measurement> all = {measure("sheaf", solver.get(), together)};
    add_member_figures(variant, solver.get(), all[0]);
    all.push_back(measure("sheaf, column by column", variant.make_solver(declared_.get()).get(), in_turn));
    if (has_peer(variant)) all.push_back(measure(peer_label(variant), make_peer(variant).get(), together));
    return all;
  }

  const Run& run_;
  const RepeatedBatch& members_;
  std::vector<Scalar> b_;
  TimedSolves solves_;
  Owned<Mat> declared_;
  /// Empty in a brief run.
  Rows rows_;
};

}  // namespace

void measure_batch(Run& run, const std::string& name) {
  const RepeatedBatch whole = load_members(name);
  const std::vector<std::string> all_methods = {"cg", "bcgs", "gmres", "idr"};
  const std::vector<Family> families =
      choose_families(or_else(run.methods, all_methods), or_else(run.preconditioners, {"jacobi"}), whole.symmetric);
  const bool has_blocks = std::ranges::count(run.preconditioners, "pbjacobi") > 0;
  const int block_size = has_blocks ? block_size_for(whole) : 1;

  const auto measure = [&](const RepeatedBatch& members, const std::string& label,
                           const std::function<void(Case&)>& note) {
    BatchSolves solves(run, members, block_size);
    for (const Family& family : families) {
      std::vector<Case> cases;
      for (const Variant& variant : family) note(cases.emplace_back(solves.measure(variant, label)));
      report_family(run.report, family, std::move(cases));
    }
  };
  std::map<std::string, double> in_parts;
  if (const std::vector<std::string> parts = parts_of(name); parts.size() > 1) {
    for (const std::string& part : parts)
      measure(load_members(part), part, [&](Case& result) { in_parts[result.work] += result.measurements[0].seconds; });
  }
  measure(whole, name, [&](Case& result) {
    if (in_parts.empty()) return;
    const double sum = in_parts.at(result.work);
    const Figure ratio{"mixed_over_parts", "mixed / parts", result.measurements[0].seconds / sum};
    result.measurements.insert(result.measurements.end() - 1, {"sheaf, sum of the parts", sum})->figures = {ratio};
  });
}

}  // namespace sheaf::bench
