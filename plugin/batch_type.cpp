// Mat sheafbatch: its life, and the operations that stay on the device.
#include "plugin/batch_type.hpp"

#include "kernels/backend/error.hpp"
#include "plugin/batch_storage.hpp"
#include "plugin/collective.hpp"
#include "plugin/complex_numbers.hpp"
#include "plugin/handles.hpp"
#include "plugin/multiplications.hpp"
#include "plugin/operands.hpp"
#include "plugin/runtime.hpp"
#include "solvers/block_rows.hpp"

namespace sheaf::plugin {
namespace {

/// A size that the program has left to PETSc is negative.
void check_size(const char* which, PetscInt given, Offset rows) {
  if (given < 0 || given == rows) return;
  reject("the groups of a sheafbatch have " + std::to_string(rows) + " " + which + " rows, but its size is set to " +
         std::to_string(given) + "; add groups before MatSetUp(), or get a batch from MatConvert()");
}

PetscErrorCode MatSetUp_SheafBatch(Mat matrix) {
  return guarded(__func__, [&] {
    BatchStorage& storage = BatchStorage::of(matrix);
    if (storage.is_set_up()) return;
    set_up_batch(matrix, [&] {
      if (storage.declared_error) std::rethrow_exception(storage.declared_error);
      return BatchMatrix(device(), storage.declared, storage.declared_values, is_complex);
    });
  });
}

PetscErrorCode MatMult_SheafBatch(Mat matrix, Orientation orientation, Vec x, Vec addend, Vec y) {
  return guarded(__func__, [&] {
    const bool transposed = orientation != Orientation::plain;
    BatchStorage& storage = BatchStorage::of(matrix);
    const auto on_arrays = [&](Product product) {
      BatchMatrix& batch = storage.on_device();
      product.conjugated = orientation == Orientation::hermitian;
      const auto multiply = [&] { transposed ? batch.multiply_transposed(product) : batch.multiply(product); };
      // The first product lays the pattern out.
      storage.has_multiplied[transposed] ? multiply() : ranks_of(as_object(matrix)).together(multiply);
      storage.has_multiplied[transposed] = true;
    };
    multiply_vectors(matrix, transposed, x, addend, y, std::cref(on_arrays));
    check(PetscLogFlops(2 * PetscLogDouble(storage.pattern().value_count())));
  });
}

PetscErrorCode MatGetDiagonal_SheafBatch(Mat matrix, Vec result) {
  return guarded(__func__, [&] {
    BatchMatrix& batch = BatchStorage::of(matrix).on_device();
    check_split(result, matrix->rmap);
    Operands operands;
    batch.diagonal(operands.overwrite(result));
    operands.commit();
  });
}

PetscErrorCode MatScale_SheafBatch(Mat matrix, PetscScalar factor) {
  return guarded(__func__, [&] {
    BatchStorage& storage = BatchStorage::of(matrix);
    storage.on_device().combine(as_complex(factor));
    storage.device_changed();
  });
}

PetscErrorCode MatShift_SheafBatch(Mat matrix, PetscScalar amount) {
  return guarded(__func__, [&] {
    BatchStorage& storage = BatchStorage::of(matrix);
    ranks_of(as_object(matrix)).together([&] { storage.on_device().check_diagonal(); });
    storage.on_device().shift(as_complex(amount));
    storage.device_changed();
  });
}

PetscErrorCode MatZeroEntries_SheafBatch(Mat matrix) {
  return guarded(__func__, [&] { BatchStorage::of(matrix).set_to_zero(); });
}

/// target = coefficient source, plus target if it is kept. Between equal groups the values stay on the device.
void combine_batches(Mat target, bool kept, PetscScalar coefficient, Mat source) {
  const auto groups_of = [](Mat matrix) { return &BatchStorage::of(matrix).pattern().groups(); };
  const bool alike = is_batch(target) && is_batch(source) && target->assembled &&
                     (groups_of(target) == groups_of(source) || *groups_of(target) == *groups_of(source));
  if (ranks_of(as_object(target)).any(!alike)) {
    if (!kept && target->assembled) check(MatZeroEntries(target));
    return transfer_entries(target, kept ? ADD_VALUES : INSERT_VALUES, coefficient, source);
  }
  BatchStorage& storage = BatchStorage::of(target);
  storage.on_device().combine(kept ? 1 : 0, as_complex(coefficient), BatchStorage::of(source).on_device().data());
  storage.device_changed();
  check(PetscObjectStateIncrease(as_object(target)));
}

PetscErrorCode MatCopy_SheafBatch(Mat source, Mat target, MatStructure /*structure*/) {
  return guarded(__func__, [&] { combine_batches(target, false, 1, source); });
}

PetscErrorCode MatAXPY_SheafBatch(Mat target, PetscScalar coefficient, Mat source, MatStructure /*structure*/) {
  return guarded(__func__, [&] { combine_batches(target, true, coefficient, source); });
}

PetscErrorCode MatDuplicate_SheafBatch(Mat matrix, MatDuplicateOption option, Mat* copy) {
  return guarded(__func__, [&] {
    Owned<Mat> made;
    create_together(matrix, [&] { check(MatCreateSheafBatch(as_object(matrix)->comm, made.out())); });
    check(MatSetLayouts(made.get(), matrix->rmap, matrix->cmap));
    set_up_batch(made.get(), [&] { return BatchStorage::of(matrix).pattern().zeros_like(); });
    const BatchStorage& original = BatchStorage::of(matrix);
    BatchStorage& storage = BatchStorage::of(made.get());
    storage.row_oriented = original.row_oriented;
    storage.ignores_zeros = original.ignores_zeros;
    storage.ignores_other_ranks = original.ignores_other_ranks;
    if (option == MAT_COPY_VALUES) combine_batches(made.get(), false, 1, matrix);
    *copy = made.release();
  });
}

PetscErrorCode MatDestroy_SheafBatch(Mat matrix) {
  delete static_cast<BatchStorage*>(std::exchange(matrix->data, nullptr));
  return PetscObjectChangeTypeName(as_object(matrix), nullptr);
}

PetscErrorCode MatCreate_SheafBatch(Mat matrix) {
  return guarded(__func__, [&] {
    matrix->data = new BatchStorage;
    _MatOps& operations = *matrix->ops;
    operations.destroy = MatDestroy_SheafBatch;
    operations.setup = MatSetUp_SheafBatch;
    set_multiplications<MatMult_SheafBatch>(operations);
    operations.getdiagonal = MatGetDiagonal_SheafBatch;
    operations.scale = MatScale_SheafBatch;
    operations.shift = MatShift_SheafBatch;
    operations.zeroentries = MatZeroEntries_SheafBatch;
    operations.copy = MatCopy_SheafBatch;
    operations.axpy = MatAXPY_SheafBatch;
    operations.duplicate = MatDuplicate_SheafBatch;
    set_batch_entry_operations(operations);
    set_batch_conversions(operations);
    check(MatSetVecType(matrix, VECSHEAF));
    check(PetscObjectChangeTypeName(as_object(matrix), MATSHEAFBATCH));
  });
}

}  // namespace

void set_up_batch(Mat matrix, const std::function<BatchMatrix()>& make) {
  const Communicator& ranks = ranks_of(as_object(matrix));
  std::optional<BatchMatrix> batch;
  ranks.together([&] { batch.emplace(make()); });
  Offset all_rows = batch->rows();
  ranks.sum({&all_rows, 1});
  ranks.together([&] {
    if (!std::in_range<PetscInt>(all_rows)) {
      throw Error(Error::Cause::unsupported, std::to_string(all_rows) + " rows exceed PETSc's 32-bit indices");
    }
    narrow(Offset{batch->rows()} * scalar_width, "real and imaginary parts");
    for (PetscLayout layout : {matrix->rmap, matrix->cmap}) {
      check_size("local", layout->n, batch->rows());
      check_size("global", layout->N, all_rows);
    }
  });
  for (PetscLayout layout : {matrix->rmap, matrix->cmap}) {
    layout->n = batch->rows();
    layout->N = PetscInt(all_rows);
    check(PetscLayoutSetUp(layout));
  }
  BatchStorage::of(matrix).set_up(std::move(*batch));
  matrix->preallocated = matrix->assembled = PETSC_TRUE;
  ++matrix->nonzerostate;
  check(PetscObjectStateIncrease(as_object(matrix)));
}

bool is_batch(Mat matrix) { return matrix != nullptr && matrix->ops->setup == MatSetUp_SheafBatch; }

std::optional<BatchValues> batch_values(Mat matrix) {
  if (!is_batch(matrix)) return std::nullopt;
  return BatchStorage::of(matrix).on_device().real_form();
}

Offset first_empty_batch_row(Mat matrix, bool transposed, const Scalar* right_hand_side) {
  const Communicator& ranks = ranks_of(as_object(matrix));
  Index found = -1;
  ranks.together([&] {
    BatchMatrix& batch = BatchStorage::of(matrix).on_device();
    const Array<Scalar> sums(device(), "sheaf::batch_matrix::magnitudes", batch.rows());
    batch.magnitudes(sums.data(), transposed);
    const std::vector<Scalar> magnitudes = sums.to_host();
    for (Index row = 0; row < batch.rows() && found < 0; ++row) {
      if (magnitudes[row] != 0 || (right_hand_side != nullptr && as_petsc(right_hand_side)[row] == 0.0)) continue;
      found = row;
    }
  });
  return lowest_row(ranks, matrix->rmap->rstart, found);
}

std::size_t batch_device_bytes(Mat matrix) {
  const BatchStorage& storage = BatchStorage::of(matrix);
  return storage.is_set_up() ? storage.pattern().device_bytes() : 0;
}

void register_batch_type() { check(MatRegister(MATSHEAFBATCH, MatCreate_SheafBatch)); }

}  // namespace sheaf::plugin
