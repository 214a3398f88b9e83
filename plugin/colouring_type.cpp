// The MatColoring type sheaf.
#include <algorithm>

#include "kernels/backend/error.hpp"
#include "mpi/colouring.hpp"
#include "plugin/aij_access.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

void check_request(MatColoring colouring) {
  Mat matrix = colouring->mat;
  if (colouring->dist != 1 && colouring->dist != 2) {
    throw Error(Error::Cause::unsupported,
                "the sheaf colouring has distances 1 and 2, not " + std::to_string(colouring->dist));
  }
  if (!is_aij(matrix) && !is_baij(matrix)) {
    const char* type = as_object(matrix)->type_name;
    throw Error(Error::Cause::unsupported, std::string("the sheaf colouring needs an AIJ or BAIJ matrix, not ") +
                                               (type != nullptr ? type : "one without a type"));
  }
  if (!matrix->assembled) reject("the sheaf colouring needs an assembled matrix");
}

/// Collective. Returns the largest of the ranks' counts.
Offset check_count(const Communicator& ranks, Offset count) {
  ranks.maximum({&count, 1});
  if (count <= IS_COLORING_MAX) return count;
  throw Error(Error::Cause::unsupported, "the matrix needs at least " + std::to_string(count) +
                                             " colours, but this PETSc's ISColoringValue allows " +
                                             std::to_string(IS_COLORING_MAX));
}

Offset longest_row(const RowBlockView& block) {
  Offset longest = 0;
  for (Index row = 0; row < block.owned.rows; ++row) {
    longest =
        std::max<Offset>(longest, block.owned.length(row) + (row < block.remote.rows ? block.remote.length(row) : 0));
  }
  return longest;
}

PetscErrorCode MatColoringApply_Sheaf(MatColoring colouring, ISColoring* result) {
  return guarded(__func__, [&] {
    check_request(colouring);
    const Communicator& ranks = ranks_of(as_object(colouring));
    const AijRows rows(ranks, colouring->mat, AijRows::Form::stored);
    const bool is_limited = colouring->maxcolors >= 0 && colouring->maxcolors < IS_COLORING_MAX;
    // A dense row would go to every rank before the count showed.
    if (colouring->dist == 2 && !is_limited) check_count(ranks, longest_row(rows.view()));
    PetscInt count = 0;
    std::vector<ISColoringValue> values;
    ranks.together([&] {
      std::vector<Index> colours = colouring->dist == 1 ? colour_rows(device(), ranks, rows.view())
                                                        : colour_columns(device(), ranks, rows.view());
      Index highest = 0;
      for (Index& colour : colours) {
        // As with PETSc's greedy type, all that do not fit under the limit share one further colour.
        if (is_limited) colour = std::min(colour, narrow(colouring->maxcolors, "colours"));
        highest = std::max(highest, colour);
      }
      count = static_cast<PetscInt>(check_count(ranks, Offset{highest} + 1));
      values.assign(colours.begin(), colours.end());
    });
    check(ISColoringCreate(PetscObjectComm(as_object(colouring)), count, static_cast<PetscInt>(values.size()),
                           values.data(), PETSC_COPY_VALUES, result));
  });
}

PetscErrorCode MatColoringCreate_Sheaf(MatColoring colouring) {
  *colouring->ops = {};
  colouring->ops->apply = MatColoringApply_Sheaf;
  colouring->data = nullptr;
  return PETSC_SUCCESS;
}

}  // namespace

void register_colouring_type() { check(MatColoringRegister(MATCOLORINGSHEAF, MatColoringCreate_Sheaf)); }

}  // namespace sheaf::plugin
