// Mat sheafbatch: entries and rows, through the host copy.
#include <numeric>

#include "kernels/backend/error.hpp"
#include "plugin/batch_storage.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"
#include "plugin/version_shims.hpp"

namespace sheaf::plugin {
namespace {

using std::to_string;

bool owns(Mat matrix, PetscInt row) { return row >= matrix->rmap->rstart && row < matrix->rmap->rend; }

/// A row of this rank, in global numbering.
class GlobalRow {
 public:
  GlobalRow(Mat matrix, PetscInt row) : row_(find(matrix, row)), first_(matrix->rmap->rstart + row_.first_row) {}

  Index count() const { return row_.entries.count; }
  PetscInt column(Index k) const { return first_ + row_.entries.column(k); }
  Offset place(Index k) const { return row_.first_value + row_.entries.place(k); }
  /// -1 outside the pattern.
  Offset place_of(PetscInt column) const {
    const Offset within = Offset{column} - first_;
    const Index place = std::in_range<Index>(within) ? row_.entries.place_of(static_cast<Index>(within)) : -1;
    return place < 0 ? -1 : row_.first_value + place;
  }
  std::string member() const { return "the member that starts at row " + to_string(first_); }

 private:
  static BatchMatrix::Row find(Mat matrix, PetscInt row) {
    const BatchMatrix& batch = BatchStorage::of(matrix).pattern();
    if (owns(matrix, row)) return batch.row(narrow(row - matrix->rmap->rstart, "rows"));
    reject("row " + to_string(row) + " of the sheafbatch is not on this rank, whose " + to_string(batch.rows()) +
           " rows start at " + to_string(matrix->rmap->rstart));
  }

  BatchMatrix::Row row_;
  PetscInt first_;
};

PetscErrorCode MatSetValues_SheafBatch(Mat matrix, PetscInt row_count, const PetscInt* rows, PetscInt column_count,
                                       const PetscInt* columns, const PetscScalar* given, InsertMode mode) {
  return guarded(__func__, [&] {
    BatchStorage& storage = BatchStorage::of(matrix);
    const auto for_each_entry = [&](const auto& use) {
      for (Offset i = 0; i < row_count; ++i) {
        if (rows[i] < 0 || (storage.ignores_other_ranks && !owns(matrix, rows[i]))) continue;
        const GlobalRow row(matrix, rows[i]);
        for (Offset j = 0; j < column_count; ++j) {
          if (columns[j] < 0) continue;
          const PetscScalar value =
              given ? given[storage.row_oriented ? i * column_count + j : i + j * row_count] : 0.0;
          if (const Offset place = row.place_of(columns[j]); place >= 0) {
            use(place, value);
          } else if (value != 0.0 || !storage.ignores_zeros) {
            reject("entry (" + to_string(rows[i]) + ", " + to_string(columns[j]) + ") is outside the pattern of " +
                   row.member());
          }
        }
      }
    };
    // A call that fails changes nothing.
    for_each_entry([](Offset /*place*/, PetscScalar /*value*/) {});
    PetscScalar* values = storage.on_host();
    storage.host_changed();
    for_each_entry(
        [&](Offset place, PetscScalar value) { values[place] = mode == ADD_VALUES ? values[place] + value : value; });
  });
}

PetscErrorCode MatGetValues_SheafBatch(Mat matrix, PetscInt row_count, const PetscInt* rows, PetscInt column_count,
                                       const PetscInt* columns, PetscScalar* result) {
  return guarded(__func__, [&] {
    const PetscScalar* values = BatchStorage::of(matrix).on_host();
    const bool by_rows = !gets_values_as_oriented || BatchStorage::of(matrix).row_oriented;
    for (Offset i = 0; i < row_count; ++i) {
      if (rows[i] < 0) continue;
      const GlobalRow row(matrix, rows[i]);
      for (Offset j = 0; j < column_count; ++j) {
        if (columns[j] < 0) continue;
        const Offset place = row.place_of(columns[j]);
        result[by_rows ? i * column_count + j : i + j * row_count] = place >= 0 ? values[place] : 0.0;
      }
    }
  });
}

PetscErrorCode MatAssemblyEnd_SheafBatch(Mat matrix, MatAssemblyType type) {
  return guarded(__func__, [&] {
    if (type == MAT_FINAL_ASSEMBLY) BatchStorage::of(matrix).flush();
  });
}

// PETSc promises ascending columns, which a CSR group need not have.
PetscErrorCode MatGetRow_SheafBatch(Mat matrix, PetscInt index, PetscInt* count, PetscInt** columns,
                                    PetscScalar** values) {
  return guarded(__func__, [&] {
    BatchStorage& storage = BatchStorage::of(matrix);
    const GlobalRow row(matrix, index);
    std::vector<Index>& order = storage.row_order;
    order.resize(row.count());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](Index k) { return row.column(k); });
    if (values != nullptr) {
      const PetscScalar* all = storage.on_host();
      storage.row_values.clear();
      for (const Index k : order) storage.row_values.push_back(all[row.place(k)]);
      *values = storage.row_values.data();
    }
    storage.row_columns.clear();
    for (const Index k : order) storage.row_columns.push_back(row.column(k));
    if (columns != nullptr) *columns = storage.row_columns.data();
    if (count != nullptr) *count = row.count();
  });
}

PetscErrorCode MatSetOption_SheafBatch(Mat matrix, MatOption option, PetscBool set) {
  return guarded(__func__, [&] {
    BatchStorage& storage = BatchStorage::of(matrix);
    if (option == MAT_ROW_ORIENTED) storage.row_oriented = set;
    if (option == MAT_IGNORE_ZERO_ENTRIES) storage.ignores_zeros = set;
    if (option == MAT_IGNORE_OFF_PROC_ENTRIES) storage.ignores_other_ranks = set;
  });
}

}  // namespace

void set_batch_entry_operations(_MatOps& operations) {
  operations.setvalues = MatSetValues_SheafBatch;
  operations.getvalues = MatGetValues_SheafBatch;
  operations.assemblyend = MatAssemblyEnd_SheafBatch;
  operations.getrow = MatGetRow_SheafBatch;
  operations.setoption = MatSetOption_SheafBatch;
}

void transfer_entries(Mat target, InsertMode mode, PetscScalar coefficient, Mat source) {
  std::vector<PetscScalar> scaled;
  PetscErrorCode code = PETSC_SUCCESS;
  for (PetscInt row = source->rmap->rstart; row < source->rmap->rend && code == PETSC_SUCCESS; ++row) {
    PetscInt count = 0;
    const PetscInt* columns = nullptr;
    const PetscScalar* values = nullptr;
    check(MatGetRow(source, row, &count, &columns, &values));
    scaled.assign(values, values + count);
    for (PetscScalar& value : scaled) value *= coefficient;
    code = MatSetValues(target, 1, &row, count, columns, scaled.data(), mode);
    check(MatRestoreRow(source, row, &count, &columns, &values));
  }
  // Assembly is collective, so a rank that has failed goes through it too.
  check(MatAssemblyBegin(target, MAT_FINAL_ASSEMBLY));
  check(MatAssemblyEnd(target, MAT_FINAL_ASSEMBLY));
  const bool any_failed = ranks_of(as_object(target)).any(code != PETSC_SUCCESS);
  check(code);
  if (any_failed) reject("another rank has an entry that the matrix cannot take");
}

}  // namespace sheaf::plugin
