// Reads MatSOR()'s arguments as MatSOR_SeqAIJ(), MatSOR_SeqAIJ_Inode() and MatSOR_MPIAIJ() do, oddities included.
#include "plugin/matrix_sor.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "plugin/aij_access.hpp"
#include "plugin/collective.hpp"
#include "plugin/handles.hpp"
#include "plugin/operands.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"
#include "solvers/natural_sor.hpp"

namespace sheaf::plugin {
namespace {

using SorParts = NaturalSor::Parts;
using Sweeps = NaturalSor::Sweeps;

/// What the stored numbers depend on.
struct SorKey {
  MatrixVersion version;
  Scalar omega = 1;
  Scalar shift = 0;
  bool has_nodes = false;

  bool operator==(const SorKey&) const = default;
};

struct SorState {
  std::optional<bool> is_left_to_parent;
  bool may_use_nodes = true;
  PetscErrorCode (*parent_diagonal_product)(Mat, Vec, Vec) = nullptr;

  std::optional<NaturalSor> sweeps;
  /// Hashes of the pattern and of the nodes.
  std::optional<std::array<std::uint64_t, 2>> pattern;
  SorKey key;
  bool has_values = false;
  SorFaults faults;
  /// Whether the faults have been looked at, and were no error.
  bool is_accepted = false;
  PetscLogDouble entries = 0;
};
constexpr const char* state_name = "SheafSor";

SorState& state_of(Mat matrix) { return attached<SorState>(as_object(matrix), state_name); }

/// Null if there are none.
const PetscInt* nodes_of(Mat owned, PetscInt* count) {
  PetscInt* nodes = nullptr;
  check(MatInodeGetInodeSizes(owned, count, &nodes, nullptr));
  return *count > 0 ? nodes : nullptr;
}

std::vector<Index> node_starts(Mat owned) {
  PetscInt count = 0;
  const PetscInt* nodes = nodes_of(owned, &count);
  if (nodes == nullptr) return {};
  // Newer PETScs give the starts, and older ones the sizes.
  if (nodes[0] == 0) return narrow_all({nodes, nodes + count + 1}, "rows");
  std::vector<Index> starts(std::size_t(count) + 1);
  std::partial_sum(nodes, nodes + count, starts.begin() + 1);
  return starts;
}

SorKey key_of(Mat matrix, const SorState& state, Scalar omega, Scalar shift) {
  PetscInt count = 0;
  return {version_of(matrix), omega, shift,
          omega == 1 && shift == 0 && state.may_use_nodes && nodes_of(parts_of(matrix).owned, &count) != nullptr};
}

/// PETSc then leaves a negative shift out of its sweeps, and only then looks for zeros.
bool is_plain(const SorKey& key) { return key.omega == 1 && key.shift <= 0; }

/// Not collective.
NaturalSor& bring_up_to_date(Mat matrix, SorState& state, const SorKey& key, SorParts parts) {
  NaturalSor& sweeps = state.sweeps ? *state.sweeps : state.sweeps.emplace(device());
  const bool has_values = state.has_values && state.key == key;
  if (has_values && sweeps.has(parts)) return sweeps;

  const Logged logged(Event::matrix_to_device);
  const AijRows rows(matrix);
  const DeviceCsr owned(device(), rows.view().owned);
  if (!has_values) {
    state.has_values = false;
    state.is_accepted = false;
    const std::vector<Index> starts = key.has_nodes ? node_starts(parts_of(matrix).owned) : std::vector<Index>();
    const std::array pattern{pattern_fingerprint(rows.view().owned), hash_of_indices(starts)};
    if (state.pattern != pattern) {
      state.pattern.reset();
      sweeps.set_pattern(owned, starts);
      state.pattern = pattern;
    }
    state.faults = sweeps.set_values(owned, {.omega = key.omega,
                                             .shift = is_plain(key) ? 0 : key.shift,
                                             .least_pivot = key.has_nodes ? 100 * PETSC_MACHINE_EPSILON : 0});
    state.entries = owned.view().entries;
    state.key = key;
    state.has_values = true;
  }
  sweeps.prepare(owned, parts);
  return sweeps;
}

/// Collective. Raises on all ranks, for the lowest row, the error that PETSc raises on one; or notes a zero pivot.
void judge_diagonal(Mat matrix, SorState& state) {
  struct Fault {
    PetscErrorCode code;
    const char* text;
  };
  enum Kind { missing, zero, singular, kinds };
  static constexpr std::array<Fault, kinds> faults{{{PETSC_ERR_ARG_WRONGSTATE, "Missing diagonal"},
                                                    {PETSC_ERR_ARG_INCOMP, "Zero diagonal"},
                                                    {PETSC_ERR_MAT_LU_ZRPVT, "Zero pivot"}}};
  Mat owned = parts_of(matrix).owned;
  const SorFaults& found = state.faults;
  const bool has_zero = found.first_singular >= 0 && is_plain(state.key);
  const auto rank_of = [&](Index row, Kind kind) {
    return Offset{matrix->rmap->N - (matrix->rmap->rstart + row)} * kinds + kind;
  };
  Offset worst = 0;
  if (found.first_without_diagonal >= 0) {
    worst = rank_of(found.first_without_diagonal, missing);
  } else if (has_zero && (state.key.has_nodes ? owned->erroriffailure == PETSC_TRUE : state.key.shift == 0)) {
    worst = rank_of(found.first_singular, state.key.has_nodes ? singular : zero);
  }
  ranks_of(as_object(matrix)).maximum({&worst, 1});
  if (worst > 0) {
    state.is_accepted = false;
    const Fault& fault = faults.at(worst % kinds);
    const auto row = static_cast<PetscInt>(matrix->rmap->N - worst / kinds);
    throw PetscFailure{PetscError(as_object(matrix)->comm, __LINE__, "MatSOR_Sheaf", "libsheaf", fault.code,
                                  PETSC_ERROR_INITIAL, "%s on row %" PetscInt_FMT, fault.text, row)};
  }
  if (std::exchange(state.is_accepted, true) || !has_zero) return;
  owned->factorerrortype = MAT_FACTOR_NUMERIC_ZEROPIVOT;
  owned->factorerror_zeropivot_value = 0;
  owned->factorerror_zeropivot_row = found.last_singular;
}

/// PETSc's own reads blocks that only its own sweeps store. Not collective.
PetscErrorCode MatMultDiagonalBlock_Sheaf(Mat matrix, Vec b, Vec x) {
  return guarded(__func__, [&] {
    for (Vec vector : {b, x}) check_split(vector, matrix->rmap);
    SorState& state = state_of(matrix);
    NaturalSor& sweeps = bring_up_to_date(matrix, state, key_of(matrix, state, state.key.omega, state.key.shift), {});
    Operands operands;
    const Scalar* input = operands.read(b);
    sweeps.multiply_diagonal(input, operands.overwrite(x));
    operands.commit();
  });
}

/// What one rank does for a call, in this order.
struct SorSteps {
  bool multiplies_upper = false;
  /// The local sweeps in each half of Eisenstat's product; 0 for no such product.
  int eisenstat = 0;
  bool eisenstat_has_ghosts = false;
  std::vector<Sweeps> sweeps = {};

  SorParts parts() const {
    SorParts parts{eisenstat > 0, eisenstat > 0, multiplies_upper};
    for (const Sweeps& each : sweeps) {
      parts.forward |= each.forward;
      parts.backward |= each.backward;
    }
    return parts;
  }
  bool needs_products() const { return eisenstat_has_ghosts || std::ranges::any_of(sweeps, &Sweeps::needs_products); }
  bool is_empty() const { return !multiplies_upper && eisenstat == 0 && sweeps.empty(); }
  bool reads_x() const { return eisenstat == 0 && !sweeps.empty() && !sweeps.front().from_zero; }
};

SorSteps sequential_steps(int flags, int its, int lits, bool has_nodes) {
  // The routine for inodes knows neither of these flags, nor `lits`.
  if (flags == SOR_APPLY_UPPER && !has_nodes) return {.multiplies_upper = true};
  if (flags == SOR_APPLY_LOWER && !has_nodes) {
    throw Error(Error::Cause::unsupported, "SOR_APPLY_LOWER is not implemented");
  }
  if ((flags & SOR_EISENSTAT) != 0) return {.eisenstat = 1};
  const Sweeps sweeps{.forward = (flags & (SOR_FORWARD_SWEEP | SOR_LOCAL_FORWARD_SWEEP)) != 0,
                      .backward = (flags & (SOR_BACKWARD_SWEEP | SOR_LOCAL_BACKWARD_SWEEP)) != 0,
                      .from_zero = (flags & SOR_ZERO_INITIAL_GUESS) != 0,
                      .count = its,
                      .local_count = has_nodes ? 1 : lits};
  if (!sweeps.forward && !sweeps.backward) return {};
  return {.sweeps = {sweeps}};
}

SorSteps parallel_steps(int flags, int its, int lits, bool has_nodes) {
  if (flags == SOR_APPLY_UPPER) return {.multiplies_upper = !has_nodes};
  if ((flags & SOR_LOCAL_SYMMETRIC_SWEEP) == 0) {
    if ((flags & SOR_EISENSTAT) != 0) return {.eisenstat = lits, .eisenstat_has_ghosts = true};
    throw Error(Error::Cause::unsupported, "Parallel SOR not supported: choose a local sweep");
  }
  SorSteps steps;
  if ((flags & SOR_ZERO_INITIAL_GUESS) != 0) {
    // Only the first round heeds the other flags.
    steps = sequential_steps(flags, 1, lits, false);
    --its;
  }
  if (its == 0) return steps;
  steps.sweeps.push_back({.forward = (flags & SOR_LOCAL_FORWARD_SWEEP) != 0,
                          .backward = (flags & SOR_LOCAL_BACKWARD_SWEEP) != 0,
                          .count = its,
                          .local_count = lits});
  return steps;
}

PetscLogDouble flops_of(const SorSteps& steps, PetscLogDouble entries) {
  PetscLogDouble passes = int(steps.multiplies_upper) + (steps.eisenstat > 0 ? 6.0 * steps.eisenstat - 4 : 0);
  for (const Sweeps& each : steps.sweeps) {
    passes += (2.0 + int(each.forward) + int(each.backward)) * each.count * each.local_count - 2 * int(each.from_zero);
  }
  return passes * entries;
}

void run(const SorSteps& steps, NaturalSor& sweeps, DistributedMatrix* whole, const SorCall& call, Operands& operands) {
  const Scalar* b = operands.read(call.b);
  Scalar* x = steps.reads_x() ? operands.update(call.x) : operands.overwrite(call.x);
  if (steps.multiplies_upper) sweeps.multiply_upper(call.shift, b, x);
  if (steps.eisenstat > 0) sweeps.apply_eisenstat(steps.eisenstat_has_ghosts ? whole : nullptr, steps.eisenstat, b, x);
  for (const Sweeps& each : steps.sweeps) sweeps.relax(whole, each, b, x);
  operands.commit();
}

bool is_left_to_parent(Mat matrix, SorState& state) {
  if (!state.is_left_to_parent) {
    PetscBool is_square = PETSC_FALSE;
    check(MatHasCongruentLayouts(matrix, &is_square));
    // On a CPU the triangles take tens of sweeps to repay their set-up, and lose on small matrices and short rows.
    state.is_left_to_parent =
        is_complex || !is_square || !ranks_of(as_object(matrix)).any(!device().shares_host_memory());
  }
  return *state.is_left_to_parent;
}

/// Older PETScs keep their inverted diagonal through MatCopy() and MatRetrieveValues(). Returning the values drops it.
void renew_parents_diagonal(Mat matrix, SorState& state) {
  const MatrixVersion version = version_of(matrix);
  if (std::exchange(state.key.version, version) == version) return;
  count_retrievals(matrix);
  Mat owned = parts_of(matrix).owned;
  const PetscObjectState unchanged = as_object(owned)->state;
  PetscScalar* values = nullptr;
  check(MatSeqAIJGetArray(owned, &values));
  check(MatSeqAIJRestoreArray(owned, &values));
  as_object(owned)->state = unchanged;
}

}  // namespace

bool sor_on_device(Mat matrix, const SorCall& call) {
  SorState& state = attached_before_collective<SorState>(as_object(matrix), state_name);
  if (is_left_to_parent(matrix, state)) {
    renew_parents_diagonal(matrix, state);
    return false;
  }
  // An assembly that finds inodes sets this operation.
  if (auto& product = matrix->ops->multdiagonalblock; product != nullptr && product != MatMultDiagonalBlock_Sheaf) {
    state.parent_diagonal_product = std::exchange(product, MatMultDiagonalBlock_Sheaf);
  }
  Mat owned = parts_of(matrix).owned;
  const SorKey key = key_of(matrix, state, call.omega, call.shift);
  const Communicator& ranks = ranks_of(as_object(matrix));
  const SorSteps steps = before_collective(ranks, [&] {
    return (owned == matrix ? sequential_steps : parallel_steps)(call.flags, narrow(call.its, "sweeps"),
                                                                 narrow(call.lits, "sweeps"), key.has_nodes);
  });

  // Values may change on one rank alone, and every rank must hear of what is wrong with them.
  const bool is_ready = state.is_accepted && state.key == key && state.sweeps && state.sweeps->has(steps.parts());
  std::array<Offset, 2> needs{!is_ready || call.x->map->n != matrix->cmap->n, steps.needs_products()};
  ranks.maximum(needs);
  if (needs[0] != 0) {
    ranks.together([&] {
      check_split(call.x, matrix->cmap);
      NaturalSor& sweeps = bring_up_to_date(matrix, state, key, steps.parts());
      if (ranks.size() > 1) sweeps.reserve_work();
    });
    judge_diagonal(matrix, state);
  }
  const auto whole = needs[1] != 0 ? device_matrix(matrix, false) : nullptr;
  Operands operands(as_object(matrix), {call.b, call.x});
  if (state.sweeps && !steps.is_empty()) run(steps, *state.sweeps, whole.get(), call, operands);
  matrix->factorerrortype = owned->factorerrortype;
  check(PetscLogFlops(flops_of(steps, state.entries)));
  return true;
}

void note_use_of_inodes(Mat matrix, bool used) { state_of(matrix).may_use_nodes = used; }

std::size_t sor_device_bytes(Mat matrix) {
  const SorState& state = state_of(matrix);
  return state.sweeps ? state.sweeps->device_bytes() : 0;
}

void drop_sor(Mat matrix) {
  auto& product = matrix->ops->multdiagonalblock;
  if (product == MatMultDiagonalBlock_Sheaf) product = state_of(matrix).parent_diagonal_product;
  check(PetscObjectCompose(as_object(matrix), state_name, nullptr));
}

}  // namespace sheaf::plugin
