// A method and a preconditioner to time, and what their solves have in common in every suite.
#pragma once

#include <stdexcept>

#include "benchmarks/petsc_problem.hpp"
#include "benchmarks/report.hpp"

namespace sheaf::bench {

/// Throws, with the names that `option` takes, if none has this one.
template <class Choice, std::size_t Count>
Choice choice_named(const std::string& name, const Choice (&choices)[Count], const std::string& option) {
  std::string known;
  for (const Choice& choice : choices) {
    if (choice.option == name) return choice;
    known.append(known.empty() ? "" : ", ").append(choice.option);
  }
  throw std::runtime_error(option + " takes " + known + ", not '" + name + "'");
}

inline std::vector<std::string> or_else(const std::vector<std::string>& given, const std::vector<std::string>& usual) {
  return given.empty() ? usual : given;
}

struct MethodChoice {
  std::string_view option;
  const char* name;
  KSPType own;
  /// Null if PETSc lacks the method.
  KSPType peer;
  int products_per_iteration;
};

struct PreconditionerChoice {
  std::string_view option;
  const char* name;
  PCType type;
  /// Gives it its settings, if it needs any.
  PetscErrorCode (*configure)(PC) = nullptr;
};

struct Variant {
  MethodChoice method;
  PreconditionerChoice preconditioner;

  bool is_direct() const { return preconditioner.option == "lu"; }
  std::string name() const;
  /// Sheaf's solver or PETSc's, with the command line's options.
  Owned<KSP> make_solver(Mat matrix, bool is_peer = false) const;
};

/// Variants that differ only in their method.
using Family = std::vector<Variant>;

/// One for each of the preconditioners. CG is left out unless the problem is symmetric.
std::vector<Family> choose_families(const std::vector<std::string>& methods,
                                    const std::vector<std::string>& preconditioners, bool symmetric);

Tolerance tolerance_of(KSP solver);
PC preconditioner_of(KSP solver);

/// The true residual, by PETSc's own product, over its tolerance. Collective.
double residual_ratio(Mat plain, const std::vector<Scalar>& b, const Scalar* x, Tolerance tolerance);

/// Adds the last solve's mean iterations, its time for each matrix product, and the members that LU solved. Collective.
void add_member_figures(const Variant& variant, KSP solver, Measurement& measurement);

/// Reports a family's cases, each with its time for a product over BiCGStab's.
void report_family(Report& report, const Family& family, std::vector<Case> cases);

/// Times solves for one right-hand side, and checks each.
class TimedSolves {
 public:
  /// The worst member's true residual over its tolerance. Collective.
  using Check = std::function<double(const Scalar* x, Tolerance)>;

  /// `b` must outlive it.
  TimedSolves(const std::vector<Scalar>& b, Check check);

  Measurement measure(const std::string& label, KSP solver, const Timer& timer, VecType type = VECSHEAF) const;
  /// With the bytes of an aijsheaf matrix and the solver, and the members' figures.
  Measurement measure_steady(const Variant& variant, KSP solver, const Timer& timer) const;
  /// The steady solve, then the first call, new values and host vectors. The matrix must be a new aijsheaf.
  std::vector<Measurement> measure_in_full(const Variant& variant, Mat matrix) const;
  /// The steady solve, then new values.
  std::vector<Measurement> measure_briefly(const Variant& variant, Mat matrix) const;

 private:
  const std::vector<Scalar>& b_;
  Check check_;
  Owned<Vec> b_on_device_;
};

}  // namespace sheaf::bench
