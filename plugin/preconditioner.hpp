// What Sheaf's PCs have in common: when they factor, how they are applied and viewed, and how they fail.
#pragma once

#include <any>
#include <optional>
#include <string>
#include <vector>

#include "kernels/backend/error.hpp"
#include "plugin/errors.hpp"
#include "solvers/krylov/settings.hpp"
#include "solvers/real_form.hpp"

namespace sheaf::plugin {

/// Keeps a solver of the library in step with a PC. It is the PC's data. It works on the real form (scalars.hpp).
class PreconditionerBinding {
 public:
  struct Bytes {
    Offset all = 0;
    /// 0 if they are not counted apart.
    Offset factors = 0;
  };

  PreconditionerBinding() = default;
  PreconditionerBinding(const PreconditionerBinding&) = delete;
  PreconditionerBinding& operator=(const PreconditionerBinding&) = delete;
  virtual ~PreconditionerBinding() = default;

  /// Factors the PC's matrix unless the factors are current, or `keep_old_values` and only the matrix has changed.
  /// Collective.
  virtual void update(PC pc, bool keep_old_values) = 0;
  virtual bool has_factors() const = 0;
  void check_factors() const {
    if (!has_factors()) reject("the PC has not been set up");
  }
  /// A binding with the same settings, and nothing that depends on a matrix.
  virtual PreconditionerBinding* emptied() const = 0;
  /// Lines for PCView().
  virtual std::vector<std::string> describe_settings() const = 0;
  /// What the next update() will give the library's solver; empty if the type does not say. See settings_of().
  virtual std::any solver_settings() const { return {}; }
  /// Whether it has been told to ignore the matrix's block size.
  virtual bool is_pointwise() const { return false; }
  /// Whether, made from the operator itself, it is sure not to couple that matrix's members.
  virtual bool keeps_members_apart() const { return true; }

  // These need factors.
  /// Collective.
  virtual std::vector<std::string> describe_factors() const = 0;
  /// On this rank's device.
  virtual Bytes bytes() const = 0;
  /// For the rows that `turned` has given it, and the real form's own transpose. b and x are distinct.
  /// Collective.
  virtual void apply(const Columns& columns, bool transposed) = 0;
  /// Whether apply(), for one column and not transposed, only launches kernels, so that it may be recorded; or else
  /// apply_and_multiply(). Ranks may differ in this. A recording lasts until the next update().
  virtual bool is_recordable(bool /*with_product*/ = false) const { return false; }
  /// How many members it has inverted, on all ranks together, if it is a direct solver.
  virtual std::optional<Offset> inverted_members() const { return {}; }
  /// Whether apply_and_multiply() may be called: the type has it, nothing failed, and at the last update() the factors
  /// were of the PC's operator, with the values that it had then. The same on every rank.
  virtual bool can_multiply(PC) const { return false; }
  /// x = M^-1 b and product = A x, for less than the two cost apart. For distinct device arrays. Collective.
  virtual void apply_and_multiply(const Scalar* /*b*/, Scalar* /*x*/, Scalar* /*product*/) {
    reject("the PC has no product");
  }

  /// Names what failed first in the last factorisation, or is empty. The same on every rank.
  const std::string& failure() const { return failure_; }
  /// What PETSc is told if there is a failure.
  virtual PCFailedReason failed_reason() const { return PC_FACTOR_NUMERIC_ZEROPIVOT; }
  /// Whether the failure is that of a member, which Sheaf's KSPs name themselves.
  virtual bool fails_by_member() const = 0;

  /// See set_idle().
  bool is_idle = false;
  /// Whether an update() was left out for that reason; and whether one of those would not have kept old values.
  bool is_behind = false;
  bool owes_update = false;

  /// Of a complex matrix whose solver needs a real diagonal.
  std::optional<TurnedRows> turned;
  SpareColumns spare;

 protected:
  std::string failure_;
};

/// Gives a new PC its binding, which it then owns, and all operations but setfromoptions.
void adopt_binding(PC pc, PreconditionerBinding* binding);

/// Null for a PC that is not one of Sheaf's.
PreconditionerBinding* binding_if_any(PC pc);

/// Throws Error for a PC of another type than `Binding` serves.
template <class Binding = PreconditionerBinding>
Binding& binding_of(PC pc) {
  PreconditionerBinding* any = binding_if_any(pc);
  if (any == nullptr) reject("the PC is not one of Sheaf's");
  auto* binding = dynamic_cast<Binding*>(any);
  if (binding == nullptr) reject(std::string("this call is not for a PC of type ") + pc->hdr.type_name);
  return *binding;
}

/// The SorSettings of a sheafsor, or the IluSettings of a sheafilu; nothing for a PC of another type.
template <class Settings>
std::optional<Settings> settings_of(PC pc) {
  const PreconditionerBinding* binding = binding_if_any(pc);
  const std::any settings = binding != nullptr ? binding->solver_settings() : std::any();
  if (const auto* found = std::any_cast<Settings>(&settings)) return *found;
  return std::nullopt;
}

/// The body of a setter. As with PETSc's own, a PC of another type is left alone.
template <class Binding, class Change>
PetscErrorCode change_binding(const char* function, PC pc, const Change& change) {
  return guarded(function, [&] {
    if (auto* binding = dynamic_cast<Binding*>(binding_if_any(pc))) change(*binding);
  });
}

// The rest are collective, and for Sheaf's PCs.

/// Brings the factors and the PC's failed reason up to date, as before a solve.
void refresh(PC pc);
/// Sheaf's KSPs say so while their kernels stand in for the PC. It is then not set up until something else uses it.
void set_idle(PC pc, bool is_idle);
/// Makes the set-up that was left out while the PC was idle, if any.
void catch_up(PC pc);
/// Whether the PC is being used outside KSPSolve(), which would have called refresh() and would raise its errors.
inline bool stands_alone(PC pc) { return pc->presolvedone == 0; }
/// What a call that may stand alone does first, with the vectors that it is given, and last.
void begin_application(PC pc, std::initializer_list<Vec> vectors);
void end_application(PC pc);

/// PCApply() or PCApplyTranspose() of a PC that is up to date, on device arrays.
void apply_on_device(PC pc, bool transposed, const Scalar* b, Scalar* x);

/// For a type that adds to these operations.
PetscErrorCode PCSetUpOnBlocks_Sheaf(PC pc);
PetscErrorCode PCPreSolve_Sheaf(PC pc, KSP ksp, Vec b, Vec x);
PetscErrorCode PCPostSolve_Sheaf(PC pc, KSP ksp, Vec b, Vec x);

}  // namespace sheaf::plugin
