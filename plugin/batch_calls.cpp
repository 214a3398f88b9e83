// The C calls that describe a sheafbatch and lend out its values.
#include "kernels/backend/error.hpp"
#include "plugin/batch_storage.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"

using namespace sheaf;
using namespace sheaf::plugin;

namespace {

using Form = BatchGroup::Form;
using Loan = BatchStorage::Loan;

BatchStorage& being_described(Mat matrix) {
  BatchStorage& storage = BatchStorage::of(matrix);
  if (storage.is_set_up()) reject("a sheafbatch cannot be changed so after MatSetUp()");
  return storage;
}

/// Errors in a group are left for MatSetUp() to report on all ranks.
void declare(Mat matrix, Form form, PetscInt count, PetscInt rows, const std::function<void(BatchGroup&)>& complete) {
  BatchStorage& storage = being_described(matrix);
  try {
    BatchGroup group{form, narrow(count, "members"), narrow(rows, "rows")};
    complete(group);
    storage.declared.push_back(std::move(group));
  } catch (const Error&) {
    storage.declared_error = std::current_exception();
  }
}

/// The state moves at both ends of a loan, so that no solver goes on with what it has copied.
void lend_values(Mat matrix, Loan loan, PetscScalar** values) {
  BatchStorage& storage = BatchStorage::of(matrix);
  PetscScalar* on_device = as_petsc(storage.on_device().data());
  *values = loan == Loan::device ? on_device : storage.on_host();
  storage.loan = loan;
  check(PetscObjectStateIncrease(as_object(matrix)));
}

void take_back(Mat matrix, Loan loan, PetscScalar** values) {
  BatchStorage& storage = BatchStorage::of(matrix);
  if (storage.loan != loan) reject("these values of the sheafbatch were not taken");
  storage.loan = Loan::none;
  loan == Loan::device ? storage.device_changed() : storage.host_changed();
  storage.flush();
  if (values != nullptr) *values = nullptr;
  check(PetscObjectStateIncrease(as_object(matrix)));
}

}  // namespace

PetscErrorCode MatCreateSheafBatch(MPI_Comm communicator, Mat* matrix) {
  PetscFunctionBegin;
  PetscCall(MatCreate(communicator, matrix));
  PetscCall(MatSetType(*matrix, MATSHEAFBATCH));
  PetscFunctionReturn(PETSC_SUCCESS);
}

PetscErrorCode MatSheafBatchAddDense(Mat matrix, PetscInt count, PetscInt rows) {
  return guarded(__func__, [&] { declare(matrix, Form::dense, count, rows, [](BatchGroup& /*group*/) {}); });
}

PetscErrorCode MatSheafBatchAddBand(Mat matrix, PetscInt count, PetscInt rows, PetscInt lower, PetscInt upper) {
  return guarded(__func__, [&] {
    declare(matrix, Form::band, count, rows, [&](BatchGroup& group) {
      group.lower = narrow(lower, "diagonals");
      group.upper = narrow(upper, "diagonals");
    });
  });
}

// What cannot be copied is left out, for MatSetUp() to report on all ranks.
PetscErrorCode MatSheafBatchAddCSR(Mat matrix, PetscInt count, PetscInt rows, const PetscInt row_starts[],
                                   const PetscInt columns[]) {
  return guarded(__func__, [&] {
    declare(matrix, Form::csr, count, rows, [&](BatchGroup& group) {
      if (rows <= 0 || row_starts == nullptr) return;
      group.row_starts = narrow_all({row_starts, row_starts + rows + 1}, "entries");
      const bool rising = row_starts[0] == 0 && std::ranges::is_sorted(group.row_starts);
      if (rising && columns != nullptr) group.columns = narrow_all({columns, columns + row_starts[rows]}, "columns");
    });
  });
}

PetscErrorCode MatSheafBatchUseDeviceValues(Mat matrix, PetscScalar* values) {
  return guarded(__func__, [&] { being_described(matrix).declared_values = as_reals(values); });
}

PetscErrorCode MatSheafBatchGetSizes(Mat matrix, PetscInt* members, PetscInt64* values) {
  return guarded(__func__, [&] {
    const BatchMatrix& batch = BatchStorage::of(matrix).pattern();
    if (members != nullptr) *members = batch.members();
    if (values != nullptr) *values = batch.value_count();
  });
}

PetscErrorCode MatSheafBatchGetDeviceValues(Mat matrix, PetscScalar** values) {
  return guarded(__func__, [&] { lend_values(matrix, Loan::device, values); });
}

PetscErrorCode MatSheafBatchRestoreDeviceValues(Mat matrix, PetscScalar** values) {
  return guarded(__func__, [&] { take_back(matrix, Loan::device, values); });
}

PetscErrorCode MatSheafBatchGetHostValues(Mat matrix, PetscScalar** values) {
  return guarded(__func__, [&] { lend_values(matrix, Loan::host, values); });
}

PetscErrorCode MatSheafBatchRestoreHostValues(Mat matrix, PetscScalar** values) {
  return guarded(__func__, [&] { take_back(matrix, Loan::host, values); });
}
