#include "plugin/kernel_preconditioner.hpp"

#include <bit>
#include <sstream>
#include <string_view>

#include "plugin/aij_copy.hpp"
#include "plugin/batch_type.hpp"
#include "plugin/collective.hpp"
#include "plugin/deferred_set_up.hpp"
#include "plugin/preconditioner.hpp"
#include "plugin/runtime.hpp"
#include "solvers/ilu_solver.hpp"
#include "solvers/sor_solver.hpp"

namespace sheaf::plugin {
namespace {

// PETSc has no calls that read some of these settings, and does not install the headers that declare them. Each
// reader first compares the fields that do have a call, so another layout leaves the PC to PCApply().
struct PetscSorSettings {
  PetscInt iterations;
  PetscInt local_iterations;
  MatSORType type;
  PetscReal omega;
  PetscReal shift;
};

struct FactorSettings {
  Mat factor;
  MatFactorInfo info;
  MatOrderingType ordering;
  const char* package;
  MatFactorType type;
  PetscReal fill;
  PetscBool in_place;
  PetscBool reuses_ordering;
  PetscBool reuses_fill;
};

struct PetscIluSettings {
  FactorSettings common;
  IS rows;
  IS columns;
  void* context;
  PetscBool reorders_for_diagonal;
};

/// What a PC serves, which for a block's PC is more than its own matrix shows.
struct Use {
  Mat matrix;
  Method method;
  bool keeps_old_factors;
};

int rank_count(PC pc) { return ranks_of(as_object(pc)).size(); }

bool is_known_symmetric(Mat matrix) {
  PetscBool known = PETSC_FALSE;
  PetscBool symmetric = PETSC_FALSE;
  check(MatIsSymmetricKnown(matrix, &known, &symmetric));
  return (known && symmetric) || is_triangle(matrix);
}

bool is_unset_or(const char* name, std::string_view expected) { return name == nullptr || name == expected; }

/// As PCSetUp() would, which gives no chance to act between its choice and the factorisation.
void choose_default_type(PC pc) {
  if (as_object(pc)->type_name != nullptr) return;
  if (!has_rows(pc->pmat)) return check(PCSetType(pc, PCNONE));
  const bool is_sequential = derives_from(pc->pmat, MATSEQAIJ, MATSEQBAIJ, MATSEQSBAIJ);
  check(PCSetType(pc, !is_sequential ? PCBJACOBI : is_known_symmetric(pc->pmat) ? PCICC : PCILU));
}

KernelPreconditioner read_jacobi(PC pc) {
  PCJacobiType type = PC_JACOBI_DIAGONAL;
  PetscBool magnitudes = PETSC_FALSE;
  PetscBool fixes_zeros = PETSC_FALSE;
  check(PCJacobiGetType(pc, &type));
  check(PCJacobiGetUseAbs(pc, &magnitudes));
  check(PCJacobiGetFixDiagonal(pc, &fixes_zeros));
  if (type != PC_JACOBI_DIAGONAL || magnitudes || !fixes_zeros) return {};
  return {.kind = Preconditioner::jacobi};
}

KernelPreconditioner read_point_blocks(const Use& use) {
  const Index size = block_size_of(use.matrix);
  if (size > max_jacobi_block) return {};
  if (size == scalar_width) return {.kind = Preconditioner::jacobi};
  return {.kind = Preconditioner::block_jacobi, .block_size = size};
}

KernelPreconditioner read_sor(PC pc, const Use& use) {
  // On BAIJ and SBAIJ, PETSc relaxes whole blocks.
  if (has_rows(use.matrix) && !is_aij(use.matrix) && block_size_of(use.matrix) > scalar_width) return {};
  PetscSorSettings told{};
  check(PCSORGetIterations(pc, &told.iterations, &told.local_iterations));
  check(PCSORGetSymmetric(pc, &told.type));
  check(PCSORGetOmega(pc, &told.omega));
  const auto& stored = *static_cast<const PetscSorSettings*>(pc->data);
  if (stored.type != told.type || stored.omega != told.omega || stored.shift != 0) return {};
  if (told.iterations != 1 || told.local_iterations != 1 || !(told.omega > 0 && told.omega < 2)) return {};
  const bool is_all_local = rank_count(pc) == 1 || is_batch(use.matrix);
  const auto is = [&](MatSORType local, MatSORType global) {
    return told.type == local || (told.type == global && is_all_local);
  };
  const auto sweeping = [&](SorSweep sweep) {
    return KernelPreconditioner{.kind = Preconditioner::sor, .omega = told.omega, .sweep = sweep};
  };
  if (is(SOR_LOCAL_SYMMETRIC_SWEEP, SOR_SYMMETRIC_SWEEP)) return sweeping(SorSweep::symmetric);
  if (is(SOR_LOCAL_FORWARD_SWEEP, SOR_FORWARD_SWEEP)) return sweeping(SorSweep::forward);
  if (is(SOR_LOCAL_BACKWARD_SWEEP, SOR_BACKWARD_SWEEP)) return sweeping(SorSweep::backward);
  return {};
}

/// On several ranks, where PETSc has no such factorisation, it is that of each rank's block.
KernelPreconditioner read_factor(PC pc, const Use& use) {
  const bool is_icc = derives_from(pc, PCICC);
  MatSolverType package = nullptr;
  MatFactorShiftType shift = MAT_SHIFT_NONE;
  PetscReal zero_pivot = 0;
  PetscInt levels = 0;
  PetscBool in_place = PETSC_FALSE;
  check(PCFactorGetMatSolverType(pc, &package));
  check(PCFactorGetShiftType(pc, &shift));
  check(PCFactorGetZeroPivot(pc, &zero_pivot));
  check(PCFactorGetLevels(pc, &levels));
  check(PCFactorGetUseInPlace(pc, &in_place));
  const auto& stored = *static_cast<const FactorSettings*>(pc->data);
  if (stored.info.zeropivot != zero_pivot || stored.package != package) return {};
  if (stored.type != (is_icc ? MAT_FACTOR_ICC : MAT_FACTOR_ILU)) return {};
  if (levels != 0 || in_place || stored.info.usedt != 0) return {};
  if (!is_unset_or(package, MATSOLVERPETSC) || !is_unset_or(stored.ordering, MATORDERINGNATURAL)) return {};
  if (!is_icc) {
    if (shift != MAT_SHIFT_NONE || static_cast<const PetscIluSettings*>(pc->data)->reorders_for_diagonal) return {};
    return {.kind = Preconditioner::ilu};
  }
  // It reads one triangle, so it equals ILU(0) only on a symmetric matrix, which CG needs anyway.
  if (use.method != Method::cg && !is_known_symmetric(use.matrix)) return {};
  if (shift != MAT_SHIFT_NONE && shift != MAT_SHIFT_POSITIVE_DEFINITE) return {};
  const bool petsc_can_factor = has_rows(use.matrix) && rank_count(pc) == 1;
  return {.kind = Preconditioner::ilu, .omits_shift = shift != MAT_SHIFT_NONE && petsc_can_factor};
}

/// For Sheaf's own PCs.
KernelPreconditioner read_own(PC pc, const Use& use) {
  const PreconditionerBinding& binding = binding_of(pc);
  // Only the PC can keep the factors of values that are gone, and only if it has had the chance to make them.
  if (use.keeps_old_factors && !binding.owes_update) return {};
  if (block_size_of(use.matrix) > scalar_width && !binding.is_pointwise()) return {};
  if (settings_of<IluSettings>(pc) == IluSettings{}) return {.kind = Preconditioner::ilu, .only_for_batches = true};
  const std::optional<SorSettings> sor = settings_of<SorSettings>(pc);
  if (!sor || sor->sweeps != 1 || !(sor->omega > 0 && sor->omega < 2)) return {};
  const SorSweep sweep = sor->order == SweepOrder::forward    ? SorSweep::forward
                         : sor->order == SweepOrder::backward ? SorSweep::backward
                                                              : SorSweep::symmetric;
  return {.kind = Preconditioner::sor, .omega = sor->omega, .sweep = sweep, .only_for_batches = true};
}

/// For any PC but bjacobi. Not collective.
KernelPreconditioner take_over_simple(PC pc, const Use& use) {
  if (derives_from(pc, PCNONE)) return {.kind = Preconditioner::none};
  if (derives_from(pc, PCJACOBI)) return read_jacobi(pc);
  if (derives_from(pc, PCSOR)) return read_sor(pc, use);
  if (!derives_from(pc, PCPBJACOBI, PCILU, PCICC)) return {};
  // Only PETSc can keep the factors of values that are gone, and only if it has had the chance to make them.
  if (use.keeps_old_factors && has_rows(use.matrix) && !owes_set_up(pc)) return {};
  const KernelPreconditioner found = derives_from(pc, PCPBJACOBI) ? read_point_blocks(use) : read_factor(pc, use);
  if (found.is_in_kernel()) defer_set_up(pc);
  return found;
}

/// PETSc cannot split a sheafbatch, NEST or KAIJ into blocks, so this reads the options that a block's solver would.
class ModelBlock {
 public:
  KSP solver_for(PC pc) {
    if (solver_.get() == nullptr) create(pc);
    if (readings_ != pc->setfromoptionscalled) check(KSPSetFromOptions(solver_.get()));
    readings_ = pc->setfromoptionscalled;
    return solver_.get();
  }

 private:
  void create(PC pc) {
    PC block_pc = nullptr;
    check(KSPCreate(PETSC_COMM_SELF, solver_.out()));
    check(PetscObjectSetOptions(as_object(solver_.get()), as_object(pc)->options));
    check(KSPSetType(solver_.get(), KSPPREONLY));
    check(KSPSetOptionsPrefix(solver_.get(), as_object(pc)->prefix));
    check(KSPAppendOptionsPrefix(solver_.get(), "sub_"));
    check(KSPGetPC(solver_.get(), &block_pc));
    check(PCSetType(block_pc, PCILU));
  }

  Owned<KSP> solver_;
  PetscInt readings_ = 0;
};

bool has_one_block_a_rank(PC pc) {
  PetscInt all = 0;
  PetscInt own = 0;
  check(PCBJacobiGetTotalBlocks(pc, &all, nullptr));
  check(PCBJacobiGetLocalBlocks(pc, &own, nullptr));
  return (all < 0 || all == rank_count(pc)) && (own < 0 || own == 1);
}

KernelPreconditioner take_over_block(KSP solver, const Use& use) {
  if (!derives_from(solver, KSPPREONLY, "none")) return {};
  choose_default_type(solver->pc);
  return take_over_simple(solver->pc, use);
}

/// This rank's view of a bjacobi. Collective.
KernelPreconditioner take_over_own_block(PC pc, const Use& use) {
  if (!has_rows(use.matrix) && !has_host_data(pc)) {
    if (!has_one_block_a_rank(pc)) return {};
    return take_over_block(attached<ModelBlock>(as_object(pc), "SheafModelBlock").solver_for(pc), use);
  }
  // This only makes the blocks' solvers and gives them their matrices; PCSetUpOnBlocks() would factor.
  call_petsc(pc, [&] { check(PCSetUp(pc)); });
  if (!has_one_block_a_rank(pc)) return {};
  KSP* solvers = nullptr;
  Mat block = nullptr;
  check(PCBJacobiGetSubKSP(pc, nullptr, nullptr, &solvers));
  check(MatGetDiagonalBlock(use.matrix, &block));
  if (solvers[0]->pc->pmat != block || has_null_space(solvers[0]->pc)) return {};
  return take_over_block(solvers[0], use);
}

/// A program may give each rank's block another solver.
bool ranks_agree(const Communicator& ranks, const KernelPreconditioner& own) {
  const Offset choice = Offset{own.block_size} << 16 | int(own.kind) << 8 | int(own.sweep) << 1 | int(own.omits_shift);
  const auto omega = std::bit_cast<Offset>(own.omega);
  std::array<Offset, 4> extremes{choice, -choice, omega, -omega};
  ranks.maximum(extremes);
  return extremes[0] == -extremes[1] && extremes[2] == -extremes[3];
}

KernelPreconditioner take_over_blocks(PC pc, const Use& use) {
  const KernelPreconditioner own = take_over_own_block(pc, use);
  if (!ranks_agree(ranks_of(as_object(pc)), own) || !own.is_in_kernel()) return {};
  if (!has_host_data(pc)) defer_set_up(pc);
  // PETSc never clears a block's failure.
  pc->failedreason = PC_NOERROR;
  return own;
}

}  // namespace

KrylovOptions KernelPreconditioner::added_to(KrylovOptions options, bool transposed) const {
  options.block_size = block_size;
  options.omega = omega;
  options.sweep = sweep;
  options.only_for_batches = only_for_batches;
  if (transposed && sweep == SorSweep::forward) options.sweep = SorSweep::backward;
  if (transposed && sweep == SorSweep::backward) options.sweep = SorSweep::forward;
  return options;
}

std::string KernelPreconditioner::describe() const {
  constexpr const char* kinds[] = {"none", "Jacobi", "Jacobi", "SOR", "ILU(0)"};
  constexpr const char* sweeps[] = {"symmetric", "forward", "backward"};
  std::ostringstream text;
  text << "preconditioner applied inside Sheaf's kernels: " << kinds[int(kind)];
  if (kind == Preconditioner::block_jacobi) text << " on blocks of " << petsc_row(block_size) << " rows";
  if (kind == Preconditioner::sor) text << ", " << sweeps[int(sweep)] << ", omega " << omega;
  return text.str();
}

bool has_null_space(PC pc) { return pc->mat->nullsp != nullptr || pc->mat->transnullsp != nullptr; }

KernelPreconditioner take_over(KSP ksp, Method method) {
  PC pc = ksp->pc;
  if (has_null_space(pc)) return {};
  if (derives_from(pc, PCNONE)) return {.kind = Preconditioner::none};
  if (pc->mat != pc->pmat || !has_entries(pc->mat)) return {};
  choose_default_type(pc);
  // KSPSetUp() does this too late for the blocks' solvers that are made below.
  check(PCSetErrorIfFailure(pc, ksp->errorifnotconverged));
  const Use use{pc->mat, method, static_cast<bool>(pc->reusepreconditioner)};
  if (binding_if_any(pc) != nullptr) return read_own(pc, use);
  return derives_from(pc, PCBJACOBI) ? take_over_blocks(pc, use) : take_over_simple(pc, use);
}

}  // namespace sheaf::plugin
