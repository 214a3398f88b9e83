// PC sheafline: on block-tridiagonal matrices, and as a relaxation on a stretched grid.
#include <cmath>
#include <valarray>

#include "benchmarks/lines/stretched_grid.hpp"
#include "benchmarks/lines/system.hpp"
#include "benchmarks/problems.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/variant.hpp"

namespace sheaf::bench {
namespace {

void set_lines(PC preconditioner, const Lines& lines) {
  std::vector<Owned<IS>> owners;
  std::vector<IS> sets;
  // Not a vector, since PetscBool is bool in later versions.
  std::valarray<PetscBool> periodic(lines.count());
  for (Offset line = 0; line < lines.count(); ++line) {
    const std::vector<PetscInt> rows(lines[line].begin(), lines[line].end());
    must(ISCreateGeneral(PETSC_COMM_SELF, PetscInt(rows.size()), rows.data(), PETSC_COPY_VALUES, &sets.emplace_back()));
    owners.emplace_back(sets.back());
    periodic[line] = lines.periodic[line] ? PETSC_TRUE : PETSC_FALSE;
  }
  must(PCSheafLineSetLines(preconditioner, PetscInt(sets.size()), sets.data(), std::begin(periodic)));
}

Owned<PC> make_preconditioner(Mat matrix, PCType type) {
  PC preconditioner = nullptr;
  must(PCCreate(PETSC_COMM_WORLD, &preconditioner));
  must(PCSetOperators(preconditioner, matrix, matrix));
  must(PCSetType(preconditioner, type));
  return Owned<PC>(preconditioner);
}

/// Without `lines` they are found in the matrix.
void configure(PC preconditioner, const Run& run, const Lines* lines, PCSheafLineRelaxation relaxation) {
  if (lines != nullptr) set_lines(preconditioner, *lines);
  must(PCSheafLineSetRelaxation(preconditioner, relaxation));
  must(PCSheafLineSetPartLength(preconditioner, run.part_lengths[0]));
}

Owned<PC> make_sheafline(Mat matrix, const Run& run, const Lines* lines,
                         PCSheafLineRelaxation relaxation = PC_SHEAFLINE_JACOBI) {
  Owned<PC> preconditioner = make_preconditioner(matrix, PCSHEAFLINE);
  configure(preconditioner.get(), run, lines, relaxation);
  return preconditioner;
}

double time_set_up(PC preconditioner, const Timer& timer) {
  Mat matrix = nullptr;
  Mat own_block = nullptr;
  must(PCGetOperators(preconditioner, &matrix, nullptr));
  must(MatGetDiagonalBlock(matrix, &own_block));
  return timer([&] {
    // The inner solver of bjacobi watches only its block.
    for (Mat changed : {matrix, own_block}) mark_values_new(changed);
    must(PCSetUp(preconditioner));
    must(PCSetUpOnBlocks(preconditioner));
  });
}

Offset bytes_of(PC preconditioner) {
  PetscInt64 bytes = 0;
  must(PCSheafGetDeviceBytes(preconditioner, &bytes));
  return sum_over_ranks(bytes);
}

class GridTrials {
 public:
  GridTrials(Run& run, const std::string& name) : run_(run), name_(name), grid_(name) {}

  /// One sweep from an x that is not zero, beside the same correction made of separate calls, which also checks it.
  void measure_sweep(const char* work, PCSheafLineRelaxation relaxation) {
    const Owned<PC> preconditioner = make_sheafline(matrix_.get(), run_, &grid_.lines, relaxation);
    const std::vector<Scalar> start = problems::random_vector(grid_.rows.own_columns, 2, grid_.rows.first_column);
    const Owned<Vec> b = make_vector(b_, VECSHEAF);
    const Owned<Vec> residual = make_vector(b_, VECSHEAF);
    const Owned<Vec> correction = make_vector(b_, VECSHEAF);
    const auto fused = [&](Vec x) {
      PetscInt sweeps = 0;
      PCRichardsonConvergedReason reason{};
      must(PCApplyRichardson(preconditioner.get(), b.get(), x, residual.get(), 0, 0, 0, 1, PETSC_FALSE, &sweeps,
                             &reason));
    };
    const auto separate = [&](Vec x) {
      must(MatMult(matrix_.get(), x, residual.get()));
      must(VecAYPX(residual.get(), -1, b.get()));
      must(PCApply(preconditioner.get(), residual.get(), correction.get()));
      must(VecAXPY(x, 1, correction.get()));
    };
    const auto measure = [&](const char* label, const auto& sweep) {
      const Owned<Vec> x = make_vector(start, VECSHEAF);
      sweep(x.get());
      std::vector<Scalar> first = values_of(x.get());
      return std::pair{Measurement{label, time_repeatedly([&] { sweep(x.get()); })}, std::move(first)};
    };
    auto [own, result] = measure("sheaf", fused);
    const auto [unfused, reference] = measure("MatMult and PCApply", separate);
    // A line's condition grows with its length.
    own.error_ratio = rounding_ratio(result, reference) / grid_.length;
    own.bytes = bytes_of(preconditioner.get());
    const Case sweep = case_of(work, {own, unfused});
    // It reads the values, b and x, and writes x.
    const double traffic = 8.0 * double(sweep.entries + 3 * sweep.rows);
    add_with_floor(run_.report, sweep, traffic, traffic);
  }

  void measure_set_up() {
    const Owned<PC> given = make_sheafline(matrix_.get(), run_, &grid_.lines);
    const Owned<PC> finding = make_sheafline(matrix_.get(), run_, nullptr);
    const Measurement first{"sheaf, first call", time_set_up(given.get(), time_once)};
    Measurement found{"sheaf, finding, first call", time_set_up(finding.get(), time_once)};
    PetscInt count = 0;
    must(PCSheafLineGetLines(finding.get(), &count, nullptr, nullptr));
    found.figures = {{"seconds_to_find", "ms to find lines", found.seconds - first.seconds, 1e3},
                     {"lines_over_true", "lines / the grid's",
                      double(sum_over_ranks(count)) / double(sum_over_ranks(grid_.lines.count()))}};
    const Measurement renewed{"sheaf", time_set_up(given.get(), time_briefly), {}, bytes_of(given.get())};
    run_.report.add(case_of("line PCSetUp", {renewed, first, found}));
  }

  /// Times are of a first call on a new matrix, and so include the whole set-up, unless their names say otherwise.
  void measure_solves(const MethodChoice& method) {
    const Owned<Mat> plain = make_matrix(grid_.rows, MATAIJ, true);
    const TimedSolves solves(
        b_, [&](const Scalar* x, Tolerance tolerance) { return residual_ratio(plain.get(), b_, x, tolerance); });
    const Variant variant{method, {"sheafline", "lines", PCSHEAFLINE}};
    Case result = case_of(variant.name() + ", set-up and solve", {});
    Owned<Mat> matrix;
    const auto add_own = [&](const char* label, const Lines* lines, PCSheafLineRelaxation relaxation) {
      matrix = make_matrix(grid_.rows, MATAIJSHEAF, true);
      Owned<KSP> solver = variant.make_solver(matrix.get());
      configure(preconditioner_of(solver.get()), run_, lines, relaxation);
      result.measurements.push_back(solves.measure(label, solver.get(), time_once));
      return solver;
    };
    add_own("sheaf, lines given", &grid_.lines, PC_SHEAFLINE_JACOBI);
    add_own("sheaf, given, Gauss-Seidel", &grid_.lines, PC_SHEAFLINE_GAUSS_SEIDEL);
    const Owned<KSP> solver = add_own("sheaf", nullptr, PC_SHEAFLINE_JACOBI);
    std::rotate(result.measurements.begin(), result.measurements.end() - 1, result.measurements.end());
    mark_values_new(matrix.get());
    result.measurements.push_back(solves.measure("sheaf, new values", solver.get(), time_once));
    result.measurements.push_back(solves.measure("sheaf, solve alone", solver.get(), time_once));

    const auto add_peer = [&](const std::string& matrix_type, Mat on_host, PCType type) {
      const Owned<KSP> peer = Variant{method, {type, type, type}}.make_solver(on_host, true);
      result.measurements.push_back(solves.measure(matrix_type + ", " + type, peer.get(), time_once, VECSTANDARD));
    };
    if (run_.host_peers && method.peer != nullptr) {
      const Owned<Mat> blocked = make_matrix(grid_.rows, MATBAIJ);
      add_peer(MATBAIJ, blocked.get(), PCILU);
      add_peer(MATBAIJ, blocked.get(), PCSOR);
      add_peer(MATAIJ, plain.get(), PCGAMG);
    }
    run_.report.add(std::move(result));
  }

 private:
  Case case_of(const std::string& work, std::vector<Measurement> measurements) const {
    const CsrView view = grid_.rows.local;
    return {work, name_, sum_over_ranks(view.rows), sum_over_ranks(view.entries()), std::move(measurements)};
  }

  Run& run_;
  std::string name_;
  StretchedGrid grid_;
  Owned<Mat> matrix_ = make_matrix(grid_.rows, MATAIJSHEAF, true);
  std::vector<Scalar> b_ = problems::random_vector(grid_.rows.own_columns, 1, grid_.rows.first_column);
};

}  // namespace

void measure_line_pc(Run& run, const std::string& name) {
  const LineSystem system(name);
  const Lines lines = system.lines();
  const std::vector<Scalar> b = system.right_hand_side();
  Rows rows = system.assemble();
  Case set_up = system.empty_case("line PCSetUp");
  Case apply = system.empty_case("line PCApply");

  const auto measure_apply = [&](const std::string& label, PC preconditioner, VecType type, const Timer& timer) {
    const Owned<Vec> from = make_vector(b, type);
    const Owned<Vec> to = make_vector(std::vector<Scalar>(b.size(), NAN), type);
    const double seconds = timer([&] { must(PCApply(preconditioner, from.get(), to.get())); });
    return apply.measurements.emplace_back(Measurement{label, seconds, system.error_ratio(values_of(to.get()))});
  };
  const auto measure = [&](const std::string& label, PC preconditioner, VecType type, const Timer& timer) {
    const double seconds = time_set_up(preconditioner, timer);
    set_up.measurements.push_back({label, seconds, measure_apply(label, preconditioner, type, timer).error_ratio});
  };
  const Owned<Mat> blocked = make_matrix(rows, MATBAIJ);
  for (const std::string type : {MATBAIJ, MATAIJ, MATAIJSHEAF}) {
    const bool is_blocked = type == MATBAIJ;
    if (run.brief && !is_blocked) continue;
    const Owned<Mat> other = is_blocked ? nullptr : make_matrix(rows, type.c_str(), true);
    const Owned<PC> preconditioner = make_sheafline(is_blocked ? blocked.get() : other.get(), run, &lines);
    const std::string label = is_blocked ? "sheaf" : "sheaf, " + type;
    measure(label + ", first call", preconditioner.get(), VECSHEAF, time_once);
    measure(label, preconditioner.get(), VECSHEAF, time_repeatedly);
    set_up.measurements.back().bytes = bytes_of(preconditioner.get());
    for (Case* result : {&set_up, &apply})
      std::swap(result->measurements.rbegin()[0], result->measurements.rbegin()[1]);
    if (is_blocked) measure_apply("sheaf, host vectors", preconditioner.get(), VECSTANDARD, time_repeatedly);
  }
  if (run.host_peers) {
    // In the natural ordering, which is its default, PETSc picks the kernels that are written for the block size.
    const Owned<PC> ilu = make_preconditioner(blocked.get(), rank_count() > 1 ? PCBJACOBI : PCILU);
    measure("baij, ilu", ilu.get(), VECSTANDARD, time_repeatedly);
  }
  add_with_floor(run.report, set_up, system.factor_traffic(), system.factor_traffic());
  add_with_floor(run.report, apply, system.solve_traffic(), system.solve_traffic());
}

void measure_line_grid(Run& run, const std::string& name) {
  GridTrials trials(run, name);
  trials.measure_sweep("line Jacobi sweep", PC_SHEAFLINE_JACOBI);
  trials.measure_sweep("line Gauss-Seidel sweep", PC_SHEAFLINE_GAUSS_SEIDEL);
  trials.measure_set_up();
  if (run.brief) return;
  const std::vector<Family> families = choose_families(or_else(run.methods, {"bcgs"}), {"none"}, false);
  for (const Variant& variant : families[0]) trials.measure_solves(variant.method);
}

}  // namespace sheaf::bench
