// Times and messages across ranks, beside PETSc's own types.
#include <limits>

#include "benchmarks/problems.hpp"
#include "benchmarks/scaling_problem.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/traffic.hpp"
#include "benchmarks/variant.hpp"

namespace sheaf::bench {
namespace {

/// Sheaf's solver, and the one that a user of PETSc would have chosen.
struct Rivals {
  Variant own;
  PreconditionerChoice peer;
  bool is_for_batch = false;
};

constexpr MethodChoice cg{"cg", "CG", KSPSHEAFCG, KSPCG, 1};
constexpr MethodChoice bicgstab{"bcgs", "BiCGStab", KSPSHEAFBCGS, KSPBCGS, 2};
constexpr PreconditionerChoice jacobi{"jacobi", "Jacobi", PCJACOBI};
constexpr PreconditionerChoice lines{"sheafline", "sheafline", PCSHEAFLINE,
                                     [](PC pc) { return PCSheafLineSetDirection(pc, PC_SHEAFLINE_DIRECTION_Z); }};

constexpr Rivals all_rivals[] = {
    {{cg, jacobi}, jacobi},
    {{cg, {"sheafsor", "sheafsor", PCSHEAFSOR}}, {"sor", "SOR", PCSOR}},
    {{bicgstab, lines}, {"bjacobi", "ILU(0)", PCBJACOBI}},
    {{cg, {"sheafamg", "sheafamg", PCSHEAFAMG}}, {"gamg", "GAMG", PCGAMG}},
    {{bicgstab, jacobi}, jacobi, true},
    {{{"", "", KSPPREONLY, nullptr, 0}, {"lu", "LU", PCSHEAFLU}}, {}, true},
};

Owned<Mat> copy_as(Mat plain, MatType type) {
  Mat copy = nullptr;
  must(MatDuplicate(plain, MAT_COPY_VALUES, &copy));
  must(MatConvert(copy, type, MAT_INPLACE_MATRIX, &copy));
  return Owned<Mat>(copy);
}

Index own_rows(Mat matrix) {
  Index rows = 0;
  must(MatGetLocalSize(matrix, &rows, nullptr));
  return rows;
}

std::vector<Scalar> random_part(Index size) { return problems::random_vector(size, 1, world().sum_before(size)); }

class Scaling {
 public:
  Scaling(Run& run, std::string name) : run_(run), name_(std::move(name)) {}

  void measure_product(Mat plain) {
    const std::vector<Scalar> values = random_part(own_rows(plain));
    const std::vector<Scalar> expected = image_under(plain, values);
    Case result = case_of("MatMult", plain);
    for_each_side([&](const Side& side) {
      const Owned<Mat> matrix = copy_as(plain, side.matrix);
      const Owned<Vec> x = make_vector(values, side.vector);
      const Owned<Vec> y = make_vector(values, side.vector);
      const auto multiply = [&] { must(MatMult(matrix.get(), x.get(), y.get())); };
      multiply();
      Measurement& one = result.measurements.emplace_back(measure(side.label, multiply));
      if (!run_.brief) one.seconds = time_briefly(multiply);
      one.error_ratio = rounding_ratio(values_of(y.get()), expected);
    });
    run_.report.add(result);
  }

  /// The set-up is a first solve with a zero right-hand side, since some of it waits for a solve.
  void measure_solver(Mat plain, const Rivals& rivals) {
    const std::string work = (rivals.is_for_batch ? "Batch, " : "") + rivals.own.name();
    const std::vector<Scalar> values = random_part(own_rows(plain));
    Case set_up = case_of(work + ", set-up", plain);
    Case solve = case_of(work + ", solve", plain);
    for_each_side([&](const Side& side) {
      if (side.is_peer && rivals.peer.type == nullptr) return;
      const Variant variant = side.is_peer ? Variant{rivals.own.method, rivals.peer} : rivals.own;
      const std::string label = side.is_peer ? "aij, " + variant.name() : side.label;
      const Owned<Vec> zero = make_vector(std::vector<Scalar>(values.size()), side.vector);
      const Owned<Vec> b = make_vector(values, side.vector);
      const Owned<Vec> x = make_vector(values, side.vector);
      Owned<KSP> solver;
      set_up.measurements.push_back(measure(
          label, [&] { must(KSPSolve(solver.get(), zero.get(), x.get())); },
          [&] { solver = variant.make_solver(copy_as(plain, side.matrix).get(), side.is_peer); }));
      Measurement& one =
          solve.measurements.emplace_back(measure(label, [&] { must(KSPSolve(solver.get(), b.get(), x.get())); }));
      Index iterations = 0;
      must(KSPGetIterationNumber(solver.get(), &iterations));
      one.iterations = iterations;
      one.error_ratio = residual_ratio(plain, values, values_of(x.get()).data(), tolerance_of(solver.get()));
    });
    run_.report.add(set_up);
    run_.report.add(solve);
  }

  void measure_galerkin(Mat plain, Mat plain_prolongator) {
    Index coarse_rows = 0;
    must(MatGetLocalSize(plain_prolongator, nullptr, &coarse_rows));
    const std::vector<Scalar> x = random_part(coarse_rows);
    const std::vector<Scalar> expected =
        image_under(plain_prolongator, image_under(plain, image_under(plain_prolongator, x)), true);
    Case first = case_of("MatPtAP, first", plain);
    Case again = case_of("MatPtAP, new values", plain);
    for_each_side([&](const Side& side) {
      Owned<Mat> matrix;
      Owned<Mat> prolongator;
      Owned<Mat> coarse;
      const auto multiply = [&] {
        Mat made = coarse.release();
        must(MatPtAP(matrix.get(), prolongator.get(), made != nullptr ? MAT_REUSE_MATRIX : MAT_INITIAL_MATRIX,
                     PETSC_DEFAULT, &made));
        coarse.reset(made);
      };
      first.measurements.push_back(measure(side.label, multiply, [&] {
        coarse.reset();
        matrix = copy_as(plain, side.matrix);
        prolongator = copy_as(plain_prolongator, side.matrix);
      }));
      Measurement& one =
          again.measurements.emplace_back(measure(side.label, multiply, [&] { mark_values_new(matrix.get()); }));
      one.error_ratio = rounding_ratio(image_under(coarse.get(), x), expected);
    });
    run_.report.add(first);
    run_.report.add(again);
  }

 private:
  struct Side {
    const char* label;
    MatType matrix;
    VecType vector;
    bool is_peer;
  };

  void for_each_side(const std::function<void(const Side&)>& visit) const {
    visit({"sheaf", MATAIJSHEAF, VECSHEAF, false});
    if (run_.host_peers) visit({"aij", MATAIJ, VECSTANDARD, true});
  }

  Case case_of(const std::string& work, Mat matrix) const {
    MatInfo info;
    must(MatGetInfo(matrix, MAT_GLOBAL_SUM, &info));
    return {work, name_, sum_over_ranks(own_rows(matrix)), static_cast<Offset>(info.nz_used)};
  }

  /// The least time of up to three calls, and for each count of the last call the most of any rank.
  Measurement measure(
      const std::string& label, const std::function<void()>& work, const std::function<void()>& prepare = [] {}) const {
    constexpr double enough_seconds = 0.2;
    Measurement result{label, std::numeric_limits<double>::infinity()};
    Traffic traffic;
    double total = 0;
    for (int call = 0; call < (run_.brief ? 1 : 3) && total < enough_seconds; ++call) {
      prepare();
      const double seconds = time_once([&] {
        take_traffic();
        work();
        traffic = take_traffic();
      });
      result.seconds = std::min(result.seconds, seconds);
      total += seconds;
    }
    result.figures = {{"messages", "messages", traffic.messages},
                      {"message_bytes", "kB", traffic.message_bytes, 1e-3},
                      {"collectives", "collectives", traffic.collectives},
                      {"collective_bytes", "kB", traffic.collective_bytes, 1e-3}};
    for (Figure& figure : result.figures) figure.value = world().largest_magnitude(figure.value);
    return result;
  }

  Run& run_;
  std::string name_;
};

}  // namespace

void measure_scaling(Run& run, const std::string& name) {
  const Owned<DM> grid = make_scaling_grid(name);
  const Owned<Mat> laplacian = make_laplacian(grid.get());
  const Owned<Mat> batch = make_cut_batch(Index(sum_over_ranks(own_rows(laplacian.get())) / rank_count()));
  Scaling scaling(run, name);
  scaling.measure_product(laplacian.get());
  for (const Rivals& rivals : all_rivals)
    scaling.measure_solver((rivals.is_for_batch ? batch : laplacian).get(), rivals);
  scaling.measure_galerkin(laplacian.get(), make_prolongator(grid.get(), laplacian.get()).get());
}

}  // namespace sheaf::bench
