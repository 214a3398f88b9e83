#include "plugin/device_rows.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/backend/error.hpp"
#include "kernels/backend/host_memory_device.hpp"
#include "plugin/collective.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

struct Cache {
  DeviceRowBlock rows;
  std::optional<PatternVersion> pattern;
  std::optional<MatrixVersion> values;
};
/// For device(), and for the CPU that stands in for it.
using Caches = std::array<Cache, 2>;
constexpr const char* caches_name = "SheafDeviceRows";

Cache& cache_of(Mat matrix, const Device& where) {
  return attached<Caches>(as_object(matrix), caches_name)[&where == &device() ? 0 : 1];
}

struct HostArrays {
  const PetscInt* row_starts = nullptr;
  PetscInt* columns = nullptr;
  PetscScalar* values = nullptr;
  std::size_t entries = 0;
};

/// For an array whose first bytes hold `count` of a type that may be narrower.
template <class Narrow, class Wide>
void widen_in_place(Wide* array, std::size_t count) {
  for (std::size_t k = count; !std::is_same_v<Narrow, Wide> && k-- > 0;) {
    Narrow value;
    std::memcpy(&value, reinterpret_cast<const std::byte*>(array) + k * sizeof value, sizeof value);
    array[k] = value;
  }
}

/// Of a preallocated sequential matrix, or of none.
HostArrays arrays_of(Mat part) {
  HostArrays arrays;
  if (part == nullptr) return arrays;
  const PetscInt* columns = nullptr;
  check(MatSeqAIJGetCSRAndMemType(part, &arrays.row_starts, &columns, nullptr, nullptr));
  arrays.columns = const_cast<PetscInt*>(columns);
  arrays.entries = arrays.row_starts[part->rmap->n];
  // This also tells PETSc that what it derived from the values is stale.
  PetscScalar* borrowed = nullptr;
  check(MatSeqAIJGetArrayWrite(part, &borrowed));
  arrays.values = borrowed;
  check(MatSeqAIJRestoreArrayWrite(part, &borrowed));
  return arrays;
}

std::vector<PetscInt> row_lengths(Device& where, const DeviceCsrView& part, Index rows) {
  std::vector<PetscInt> lengths(std::size_t(rows) + 1);
  if (part.entries == 0) return lengths;
  where.transfer(lengths.data(), part.row_starts, lengths.size() * sizeof(Index));
  widen_in_place<Index>(lengths.data(), lengths.size());
  for (Index row = 0; row < rows; ++row) lengths[row] = lengths[row + 1] - lengths[row];
  return lengths;
}

/// For a part that is preallocated exactly. With ghosts, the columns are made global, as PETSc expects before assembly.
void set_columns(Mat part, Device& where, const DeviceCsrView& pattern, std::span<const Offset> ghosts) {
  const HostArrays host = arrays_of(part);
  if (host.entries == 0) return;
  advise_huge_pages(host.columns, host.entries * sizeof(PetscInt));
  advise_huge_pages(host.values, host.entries * sizeof(PetscScalar));
  const auto* columns = reinterpret_cast<const PetscInt*>(pattern.column_indices);
  if (has_wide_indices || !where.shares_host_memory() || !ghosts.empty()) {
    where.transfer(host.columns, pattern.column_indices, host.entries * sizeof(Index));
    widen_in_place<Index>(host.columns, host.entries);
    columns = host.columns;
  }
  if (!ghosts.empty()) {
    for (PetscInt& column : std::span(host.columns, host.entries)) column = PetscInt(ghosts[column]);
  }
  check(MatSeqAIJSetColumnIndices(part, const_cast<PetscInt*>(columns)));
}

/// With room for values.
DeviceCsr copy_of_pattern(Device& where, const DeviceCsrView& part) {
  Array<Index> starts(where, "sheaf::csr::starts", part.rows == 0 ? 0 : std::size_t(part.rows) + 1);
  Array<Index> columns(where, "sheaf::csr::columns", part.entries);
  if (part.rows > 0) where.copy(starts.data(), part.row_starts, starts.bytes());
  if (part.entries > 0) where.copy(columns.data(), part.column_indices, columns.bytes());
  return {
      part.columns, std::move(starts), std::move(columns), {where, "sheaf::csr::values", std::size_t(part.entries)}};
}

/// Unless the device shares host memory, the cache must have the matrix's pattern.
void fill_and_assemble(Mat matrix, Device& where, const FillValues& fill) {
  const Parts parts = parts_of(matrix);
  const HostArrays owned = arrays_of(parts.owned);
  const HostArrays remote = arrays_of(parts.remote);
  if (where.shares_host_memory()) {
    fill(as_reals(owned.values), as_reals(remote.values));
  } else {
    DeviceRowBlock& rows = cache_of(matrix, where).rows;
    fill(rows.owned.mutable_values(), rows.remote.mutable_values());
  }
  // Ranks may differ in their kinds of device.
  ranks_of(as_object(matrix)).together([&] {
    if (where.shares_host_memory()) return;
    const DeviceRowBlockView rows = cache_of(matrix, where).rows;
    where.fence();
    const Logged logged(Event::matrix_to_host);
    if (owned.entries > 0) where.transfer(owned.values, rows.owned.values, owned.entries * sizeof(Scalar));
    if (remote.entries > 0) where.transfer(remote.values, rows.remote.values, remote.entries * sizeof(Scalar));
  });
  for (const HostArrays& host : {owned, remote}) widen_in_place<Scalar>(host.values, host.entries);
  assemble_in_place(matrix);
  if (where.shares_host_memory()) return;

  Cache& cache = cache_of(matrix, where);
  // PETSc keeps only the ghosts that have entries.
  if (is_complex || (parts.remote != nullptr && parts.remote->cmap->n != std::ssize(cache.rows.ghosts))) {
    cache = {};
    return;
  }
  cache.values = version_of(matrix);
  cache.pattern = cache.values->pattern();
}

void preallocate(Mat matrix, Device& where, const DeviceRowBlockView& pattern) {
  const std::vector<PetscInt> owned = row_lengths(where, pattern.owned, pattern.owned.rows);
  if (!derives_from(matrix, MATMPIAIJ)) return check(MatSeqAIJSetPreallocation(matrix, 0, owned.data()));
  const std::vector<PetscInt> remote = row_lengths(where, pattern.remote, pattern.owned.rows);
  // The matrix's count of patterns is the sum of its parts', which start again.
  const Parts old = parts_of(matrix);
  const PetscObjectState patterns = matrix->preallocated ? old.owned->nonzerostate + old.remote->nonzerostate : 0;
  check(MatMPIAIJSetPreallocation(matrix, 0, owned.data(), 0, remote.data()));
  parts_of(matrix).remote->nonzerostate += patterns;
}

}  // namespace

DeviceRowBlockView device_rows(Mat matrix, Device& where) {
  if (!matrix->assembled) reject("the matrix is not assembled");
  Cache& cache = cache_of(matrix, where);
  count_retrievals(matrix);
  const MatrixVersion version = version_of(matrix);
  if (version == cache.values) return cache.rows;

  std::optional<Logged> logged;
  if (!where.shares_host_memory()) logged.emplace(Event::matrix_to_device);
  const AijRows host(matrix);
  if (version.pattern() == cache.pattern) {
    cache.values.reset();
    cache.rows.owned.update_values(where, host.view().owned);
    cache.rows.remote.update_values(where, host.view().remote);
  } else {
    cache = {};
    cache.rows = to_device(where, host.view());
    cache.pattern = version.pattern();
  }
  cache.values = version;
  return cache.rows;
}

bool has_device_rows(Mat matrix) {
  return !device().shares_host_memory() && cache_of(matrix, device()).pattern == version_of(matrix).pattern();
}

std::size_t device_rows_bytes(Mat matrix) {
  return attached<Caches>(as_object(matrix), caches_name)[0].rows.device_bytes();
}

void drop_device_rows(Mat matrix) { check(PetscObjectCompose(as_object(matrix), caches_name, nullptr)); }

Offset entries_of(Mat matrix) {
  MatInfo info;
  check(MatGetInfo(matrix, MAT_LOCAL, &info));
  return Offset(info.nz_used);
}

void set_values(Mat matrix, Device& where, const FillValues& fill) {
  ranks_of(as_object(matrix)).together([&] {
    if (where.shares_host_memory()) return;
    Cache& cache = cache_of(matrix, where);
    if (cache.pattern != version_of(matrix).pattern()) device_rows(matrix, where);
    cache.values.reset();
  });
  fill_and_assemble(matrix, where, fill);
}

void set_rows(Mat matrix, Device& where, const DeviceRowBlockView& pattern, const FillValues& fill) {
  call_petsc(matrix, [&] {
    check(PetscLayoutSetUp(matrix->rmap));
    check(PetscLayoutSetUp(matrix->cmap));
  });
  ranks_of(as_object(matrix)).together([&] {
    Cache& cache = cache_of(matrix, where);
    cache = {};
    std::optional<Logged> logged;
    if (!where.shares_host_memory()) {
      if (fill) {
        cache.rows = {copy_of_pattern(where, pattern.owned),
                      copy_of_pattern(where, pattern.remote),
                      {pattern.ghosts.begin(), pattern.ghosts.end()}};
      }
      where.fence();
      logged.emplace(Event::matrix_to_host);
    }
    preallocate(matrix, where, pattern);
    const Parts parts = parts_of(matrix);
    set_columns(parts.owned, where, pattern.owned, {});
    set_columns(parts.remote, where, pattern.remote, pattern.ghosts);
    if (fill) return;
    for (const HostArrays& host : {arrays_of(parts.owned), arrays_of(parts.remote)}) {
      std::fill_n(host.values, host.entries, 0);
    }
  });
  check(MatSetOption(matrix, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE));
  fill ? fill_and_assemble(matrix, where, fill) : assemble_in_place(matrix);
}

void excuse_next_state(Mat matrix, Device& where) {
  Cache& cache = cache_of(matrix, where);
  if (where.shares_host_memory() || !cache.values) return;
  ++as_object(matrix)->state;
  cache.values = version_of(matrix);
  --as_object(matrix)->state;
}

FillValues copy_of(Device& where, const DeviceRowBlockView& rows) {
  return [&where, rows](Scalar* owned, Scalar* remote) {
    if (rows.owned.entries > 0) where.copy(owned, rows.owned.values, rows.owned.entries * sizeof(Scalar));
    if (rows.remote.entries > 0) where.copy(remote, rows.remote.values, rows.remote.entries * sizeof(Scalar));
  };
}

void assemble_in_place(Mat matrix) {
  call_petsc(matrix, [&] {
    const PetscBool before = std::exchange(matrix->nooffprocentries, PETSC_TRUE);
    check(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
    check(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
    matrix->nooffprocentries = before;
  });
}

void set_sizes(Mat matrix, PetscLayout rows, PetscLayout columns) {
  check(MatSetSizes(matrix, rows->n, columns->n, rows->N, columns->N));
  if (rows->bs > 1) check(PetscLayoutSetBlockSize(matrix->rmap, rows->bs));
  if (columns->bs > 1) check(PetscLayoutSetBlockSize(matrix->cmap, columns->bs));
}

}  // namespace sheaf::plugin
