#include "plugin/matrix_copies.hpp"

#include <optional>

#include "plugin/batch_type.hpp"
#include "plugin/collective.hpp"
#include "plugin/device_rows.hpp"
#include "plugin/matrix_sor.hpp"
#include "plugin/multiplications.hpp"
#include "plugin/operands.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

template <class T>
struct Cached {
  T copy;
  std::optional<MatrixVersion> version;
  PetscInt assemblies = 0;
};

/// Each part is made when first needed.
struct DeviceCopies {
  Cached<std::shared_ptr<DistributedMatrix>> forward;
  Cached<std::shared_ptr<DistributedMatrix>> transposed;
  Cached<Array<Scalar>> diagonal;
  PetscLogDouble entries = 0;
};
constexpr const char* copies_name = "SheafDeviceCopies";

DeviceCopies& copies_of(Mat matrix) { return attached<DeviceCopies>(as_object(matrix), copies_name); }

/// The transposed copy is the Hermitian one.
PetscErrorCode MatMult_Sheaf(Mat matrix, Orientation orientation, Vec x, Vec addend, Vec y) {
  return guarded(__func__, [&] {
    const bool transposed = orientation != Orientation::plain;
    const auto copy = device_matrix(matrix, transposed);
    multiply_vectors(matrix, transposed, x, addend, y, [&](Product product) {
      product.conjugated = orientation == Orientation::transposed;
      copy->multiply(product);
    });
    check(PetscLogFlops(2 * copies_of(matrix).entries));
  });
}

PetscErrorCode MatResidual_Sheaf(Mat matrix, Vec b, Vec x, Vec residual) {
  return guarded(__func__, [&] {
    // The program may have set a product of its own. MatMult() also raises the errors.
    if (matrix->ops->mult != MatMult_Oriented<MatMult_Sheaf, Orientation::plain> || !matrix->assembled ||
        matrix->factortype != MAT_FACTOR_NONE || x == residual) {
      check(MatMult(matrix, x, residual));
      return check(VecAYPX(residual, -1, b));
    }
    const auto copy = device_matrix(matrix, false);
    multiply_vectors(matrix, false, x, b, residual, [&](Product product) {
      product.alpha = -1;
      copy->multiply(product);
    });
    check(PetscLogFlops(2 * copies_of(matrix).entries));
  });
}

}  // namespace

void set_vector_products(_MatOps& operations) {
  set_multiplications<MatMult_Sheaf>(operations);
  operations.residual = MatResidual_Sheaf;
}

bool diagonal_on_device(Mat matrix, Vec result) {
  if (is_complex || matrix->factortype != MAT_FACTOR_NONE || !lives_on_device(result) ||
      device().shares_host_memory() || matrix->rmap->N != matrix->cmap->N || matrix->rmap->n != matrix->cmap->n ||
      matrix->rmap->rstart != matrix->cmap->rstart || result->map->n != matrix->rmap->n) {
    return false;
  }
  auto& cached = copies_of(matrix).diagonal;
  if (const MatrixVersion version = version_of(matrix); version != cached.version) {
    cached.copy = {device(), "sheaf::matrix::diagonal", diagonal(AijRows(matrix).view().owned)};
    cached.version = version;
  }
  Operands operands;
  device().copy(operands.overwrite(result), cached.copy.data(), cached.copy.bytes());
  operands.commit();
  return true;
}

void drop_device_copies(Mat matrix) { check(PetscObjectCompose(as_object(matrix), copies_name, nullptr)); }

std::shared_ptr<DistributedMatrix> device_matrix(Mat matrix, bool transposed) {
  DeviceCopies& copies = attached_before_collective<DeviceCopies>(as_object(matrix), copies_name);
  auto& cached = transposed ? copies.transposed : copies.forward;
  const MatrixVersion version = version_of(matrix);
  if (version == cached.version) return cached.copy;

  const Logged logged(Event::matrix_to_device);
  const Communicator& ranks = ranks_of(as_object(matrix));
  // Other changes of values may be one rank's alone.
  const bool is_collective = !cached.version || version.structure != cached.version->structure || ranks.size() == 1 ||
                             matrix->num_ass != cached.assemblies;
  const bool same_pattern = cached.version && version.pattern() == cached.version->pattern();
  // Rows that a product of matrices has left on the device need not be uploaded again.
  std::optional<DeviceRowBlockView> on_device;
  std::optional<AijRows> on_host;
  const auto prepare = [&] {
    if (!is_complex && has_device_rows(matrix)) {
      on_device = device_rows(matrix, device());
    } else {
      on_host.emplace(matrix, AijRows::Form::stored);
    }
    if (cached.copy) return;
    Device& where = device();
    cached.copy = std::make_shared<DistributedMatrix>(
        where, ranks,
        DistributedOptions{transposed, gpu_aware_mpi(), is_complex ? Precision::complex : Precision::full});
  };
  if (is_collective) {
    cached.version.reset();
    ranks.together(prepare);
    on_device ? cached.copy->assign(*on_device, same_pattern) : cached.copy->assign(on_host->view());
  } else {
    prepare();
    on_device ? cached.copy->assign_local(*on_device, same_pattern) : cached.copy->assign_local(on_host->view());
  }
  cached.version = version;
  cached.assemblies = matrix->num_ass;
  copies.entries = PetscLogDouble(entries_of(matrix));
  return cached.copy;
}

}  // namespace sheaf::plugin

PetscErrorCode MatSheafGetDeviceBytes(Mat matrix, PetscInt64* bytes) {
  using namespace sheaf::plugin;
  return guarded(__func__, [&] {
    if (is_batch(matrix)) {
      *bytes = PetscInt64(batch_device_bytes(matrix));
      return;
    }
    if (!is_sheaf_matrix(matrix)) sheaf::reject("the matrix is not an aijsheaf");
    const DeviceCopies& copies = copies_of(matrix);
    *bytes = PetscInt64(copies.diagonal.copy.bytes() + sor_device_bytes(matrix) + device_rows_bytes(matrix));
    for (const auto& copy : {copies.forward.copy, copies.transposed.copy}) {
      if (copy) *bytes += PetscInt64(copy->device_bytes());
    }
  });
}
