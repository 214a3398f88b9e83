#include "benchmarks/variant.hpp"

#include <algorithm>
#include <cmath>

namespace sheaf::bench {
namespace {

constexpr MethodChoice all_methods[] = {{"cg", "CG", KSPSHEAFCG, KSPCG, 1},
                                        {"bcgs", "BiCGStab", KSPSHEAFBCGS, KSPBCGS, 2},
                                        {"gmres", "GMRES", KSPSHEAFGMRES, KSPGMRES, 1},
                                        {"idr", "IDR", KSPSHEAFIDR, nullptr, 1}};
constexpr MethodChoice no_method = {"", "", KSPPREONLY, nullptr, 0};

constexpr PreconditionerChoice all_preconditioners[] = {
    {"none", "no preconditioner", PCNONE},
    {"jacobi", "Jacobi", PCJACOBI},
    {"pbjacobi", "block Jacobi", PCPBJACOBI},
    {"sor", "SOR", PCSOR},
    {"ilu", "ILU(0)", PCILU},
    {"lu", "LU", PCSHEAFLU},
    {"sheaflu", "sheaflu", PCSHEAFLU},
    {"sheafsor", "sheafsor", PCSHEAFSOR},
    {"sheafilu", "natural sheafilu", PCSHEAFILU,
     [](PC pc) { return PCSheafILUSetOrdering(pc, PC_SHEAFILU_ORDERING_NATURAL); }},
    {"sheafilu_multicolour", "multicolour sheafilu", PCSHEAFILU,
     [](PC pc) { return PCSheafILUSetOrdering(pc, PC_SHEAFILU_ORDERING_MULTICOLOUR); }},
};

constexpr const char* product_key = "seconds_per_product";

Mat matrix_of(KSP solver) {
  Mat matrix = nullptr;
  must(KSPGetOperators(solver, &matrix, nullptr));
  return matrix;
}

}  // namespace

std::string Variant::name() const {
  return is_direct() ? preconditioner.name : std::string(method.name) + " with " + preconditioner.name;
}

Owned<KSP> Variant::make_solver(Mat matrix, bool is_peer) const {
  KSP solver = nullptr;
  must(KSPCreate(PETSC_COMM_WORLD, &solver));
  must(KSPSetOperators(solver, matrix, matrix));
  must(KSPSetType(solver, is_peer ? method.peer : method.own));
  if (!is_direct()) must(KSPSetNormType(solver, KSP_NORM_UNPRECONDITIONED));
  must(KSPSetTolerances(solver, 1e-8, 0, 1e10, 10000));
  // On several ranks ILU(0) goes by the name of bjacobi.
  const bool by_ranks = preconditioner.option == "ilu" && rank_count() > 1;
  must(PCSetType(preconditioner_of(solver), by_ranks ? PCBJACOBI : preconditioner.type));
  if (preconditioner.configure != nullptr) must(preconditioner.configure(preconditioner_of(solver)));
  must(KSPSetFromOptions(solver));
  return Owned<KSP>(solver);
}

std::vector<Family> choose_families(const std::vector<std::string>& methods,
                                    const std::vector<std::string>& preconditioners, bool symmetric) {
  std::vector<Family> families;
  for (const std::string& name : preconditioners) {
    const Variant direct{no_method, choice_named(name, all_preconditioners, "-pcs")};
    Family family;
    for (const std::string& method : methods) {
      if (symmetric || method != "cg")
        family.push_back({choice_named(method, all_methods, "-methods"), direct.preconditioner});
    }
    families.push_back(direct.is_direct() ? Family{direct} : family);
  }
  return families;
}

Tolerance tolerance_of(KSP solver) {
  Tolerance tolerance;
  must(KSPGetTolerances(solver, &tolerance.relative, &tolerance.absolute, nullptr, nullptr));
  return tolerance;
}

PC preconditioner_of(KSP solver) {
  PC preconditioner = nullptr;
  must(KSPGetPC(solver, &preconditioner));
  return preconditioner;
}

double residual_ratio(Mat plain, const std::vector<Scalar>& b, const Scalar* x, Tolerance tolerance) {
  const std::vector<Scalar> image = image_under(plain, {x, x + b.size()});
  std::array<double, 2> sums{};
  for (std::size_t i = 0; i < b.size(); ++i) sums = {sums[0] + std::pow(b[i] - image[i], 2), sums[1] + b[i] * b[i]};
  world().sum(sums);
  return tolerance.ratio(sums[0], sums[1]);
}

void add_member_figures(const Variant& variant, KSP solver, Measurement& measurement) {
  if (variant.is_direct()) return;
  PetscInt count = 0;
  const KSPSheafMember* members = nullptr;
  must(KSPSheafGetMembers(solver, &count, &members));
  const KSPConvergedReason* before_lu = nullptr;
  must(KSPSheafGetFallbacks(solver, &count, &before_lu));
  measurement.fell_back = sum_over_ranks(count - std::count(before_lu, before_lu + count, KSP_CONVERGED_ITERATING));
  Offset iterations = 0;
  for (const KSPSheafMember& member : std::span(members, count)) iterations += member.iterations;
  const double mean = double(sum_over_ranks(iterations)) / double(sum_over_ranks(count));
  // The last product checks the true residual.
  const double products = variant.method.products_per_iteration * mean + 1;
  measurement.figures.push_back({"mean_iterations", "mean iterations", mean});
  measurement.figures.push_back({product_key, "us a product", measurement.seconds / products, 1e6});
}

void report_family(Report& report, const Family& family, std::vector<Case> cases) {
  const auto product_seconds = [](const Case& result) {
    return std::ranges::find(result.measurements[0].figures, std::string_view(product_key), &Figure::key)->value;
  };
  const auto base = std::ranges::find_if(family, [](const Variant& one) { return one.method.option == "bcgs"; });
  for (Case& result : cases) {
    if (base != family.end()) {
      const double ratio = product_seconds(result) / product_seconds(cases[base - family.begin()]);
      result.measurements[0].figures.push_back({"product_over_bicgstab", "product / BiCGStab's", ratio});
    }
    report.add(result);
  }
}

TimedSolves::TimedSolves(const std::vector<Scalar>& b, Check check)
    : b_(b), check_(std::move(check)), b_on_device_(make_vector(b, VECSHEAF)) {
  // Brings it to the device.
  PetscReal unused = 0;
  must(VecNorm(b_on_device_.get(), NORM_2, &unused));
}

Measurement TimedSolves::measure(const std::string& label, KSP solver, const Timer& timer, VecType type) const {
  const Owned<Vec> own_b = std::string_view(type) == VECSHEAF ? nullptr : make_vector(b_, type);
  Vec b = own_b ? own_b.get() : b_on_device_.get();
  Vec x = nullptr;
  must(VecDuplicate(b, &x));
  const Owned<Vec> owner(x);
  // A solver that leaves x alone must fail the check.
  must(VecSet(x, std::numeric_limits<Scalar>::max()));
  Measurement result{label, timer([&] { must(KSPSolve(solver, b, x)); })};
  PetscInt iterations = 0;
  const Scalar* values = nullptr;
  must(KSPGetIterationNumber(solver, &iterations));
  must(VecGetArrayRead(x, &values));
  result.iterations = iterations;
  result.error_ratio = check_(values, tolerance_of(solver));
  must(VecRestoreArrayRead(x, &values));
  return result;
}

Measurement TimedSolves::measure_steady(const Variant& variant, KSP solver, const Timer& timer) const {
  Measurement steady = measure("sheaf", solver, timer);
  PetscInt64 matrix_bytes = 0;
  PetscInt64 solver_bytes = 0;
  PetscInt64 preconditioner_bytes = 0;
  must(MatSheafGetDeviceBytes(matrix_of(solver), &matrix_bytes));
  if (!variant.is_direct()) must(KSPSheafGetDeviceBytes(solver, &solver_bytes));
  if (std::string_view(variant.preconditioner.type).starts_with("sheaf"))
    must(PCSheafGetDeviceBytes(preconditioner_of(solver), &preconditioner_bytes));
  steady.bytes = sum_over_ranks(matrix_bytes + solver_bytes + preconditioner_bytes);
  add_member_figures(variant, solver, steady);
  return steady;
}

std::vector<Measurement> TimedSolves::measure_in_full(const Variant& variant, Mat matrix) const {
  const Owned<KSP> solver = variant.make_solver(matrix);
  Measurement first = measure("sheaf, first call", solver.get(), time_once);
  const Measurement steady = measure_steady(variant, solver.get(), time_repeatedly);
  mark_values_new(matrix);
  const Measurement renewed = measure("sheaf, new values", solver.get(), time_once);
  first.figures.push_back(
      {"analysis_in_solves", "solves to find the members", (first.seconds - renewed.seconds) / steady.seconds});
  return {steady, first, renewed, measure("sheaf, host vectors", solver.get(), time_repeatedly, VECSTANDARD)};
}

std::vector<Measurement> TimedSolves::measure_briefly(const Variant& variant, Mat matrix) const {
  const Owned<KSP> solver = variant.make_solver(matrix);
  const Timer with_new_values = [&](const std::function<void()>& solve) {
    return time_briefly([&] {
      mark_values_new(matrix);
      solve();
    });
  };
  return {measure_steady(variant, solver.get(), time_briefly),
          measure("sheaf, new values", solver.get(), with_new_values)};
}

}  // namespace sheaf::bench
