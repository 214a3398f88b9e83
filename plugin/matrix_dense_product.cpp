// Products of an aijsheaf matrix and a dense one, made by DistributedDenseProduct.
#include "mpi/distributed_dense_product.hpp"
#include "plugin/dense_columns.hpp"
#include "plugin/device_rows.hpp"
#include "plugin/handles.hpp"
#include "plugin/matrix_products.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

/// Below this many multiplications on each rank, PETSc's own product is as quick.
constexpr Offset least_on_cpu = 10'000;
constexpr Offset least_on_gpu = 500'000;

/// Kept with the sparse matrix, since a program that brings its own result starts the product afresh each time.
struct Multiplier {
  std::optional<DistributedDenseProduct> product;
  std::optional<MatrixVersion> version;
};

DistributedDenseProduct& multiplier_of(Mat matrix, bool transposed) {
  Multiplier& cached = attached<std::array<Multiplier, 2>>(as_object(matrix), "SheafDenseProducts")[transposed ? 1 : 0];
  const Communicator& ranks = ranks_of(as_object(matrix));
  const MatrixVersion version = version_of(matrix);
  std::array<Offset, 2> changes{version != cached.version,
                                !cached.version || version.pattern() != cached.version->pattern()};
  ranks.maximum(changes);
  if (changes[0] == 0) return *cached.product;

  cached.version.reset();
  DeviceRowBlockView rows;
  ranks.together([&] {
    rows = device_rows(matrix, device());
    if (!cached.product) cached.product.emplace(device(), ranks, DistributedOptions{transposed, gpu_aware_mpi()});
  });
  cached.product->assign(rows, changes[1] == 0);
  cached.version = version;
  return *cached.product;
}

/// With the dense matrix on the left, the transposes are multiplied, and so the columns are read as rows.
template <MatProductType Type>
PetscErrorCode MatProductNumeric_SheafDense(Mat a, Mat b, Mat result) {
  return guarded(__func__, [&] {
    ranks_of(as_object(result)).together([&] {
      const std::vector<Operand> operands = operands_of(Type, a, b, nullptr);
      check_splits(operands, result);
      const Logged logged(Event::dense_product);
      const bool is_sparse_left = is_aij(a);
      const Operand& sparse = operands[is_sparse_left ? 0 : 1];
      const Index columns = narrow(is_sparse_left ? b->cmap->N : a->rmap->N, "dense columns");
      DistributedDenseProduct& multiplier = multiplier_of(sparse.matrix, sparse.transposed == is_sparse_left);
      std::optional<DenseColumns<const Scalar>> x;
      std::optional<DenseColumns<Scalar>> y;
      ranks_of(as_object(result)).together([&] {
        x.emplace(is_sparse_left ? b : a).upload();
        y.emplace(result);
      });
      multiplier.multiply({x->data(), y->data(), columns,
                           is_sparse_left ? DenseOrder::column_major : DenseOrder::row_major, x->leading(),
                           y->leading()});
      y->download();
      y.reset();
      assemble_in_place(result);
      check(PetscLogFlops(2 * PetscLogDouble(entries_of(sparse.matrix)) * columns));
    });
  });
}

}  // namespace

bool start_dense_product(Mat result, bool however_small) {
  const Mat_Product& product = *result->product;
  const MatProductType type = product.type;
  const bool is_sparse_left = is_sheaf_matrix(product.A);
  Mat sparse = is_sparse_left ? product.A : product.B;
  Mat dense = is_sparse_left ? product.B : product.A;
  const bool is_parallel = derives_from(sparse, MATMPIAIJ);
  if (type != MATPRODUCT_AB && type != (is_sparse_left ? MATPRODUCT_AtB : MATPRODUCT_ABt)) return false;
  if (!sparse->assembled || sparse->structure_only || (is_parallel && !is_sparse_left) ||
      !derives_from(dense, is_parallel ? MATMPIDENSE : MATSEQDENSE)) {
    return false;
  }
  const Offset work = entries_of(sparse) * (is_sparse_left ? dense->cmap->N : dense->rmap->N);
  const bool pays = device().properties().poison || GpuLoan::is_offered(dense) ||
                    work >= (device().is_gpu() ? least_on_gpu : least_on_cpu);
  if (!however_small && !ranks_of(as_object(result)).any(pays)) return false;

  const std::vector<Operand> operands = operands_of(type, product.A, product.B, nullptr);
  check_splits(operands);
  set_sizes(result, operands.front().rows(), operands.back().columns());
  if (!is_dense(result)) set_result_type(result, as_object(dense)->type_name);
  check(MatSetUp(result));
  assemble_in_place(result);
  if (type == MATPRODUCT_AB) set_numeric_phase<MatProductNumeric_SheafDense<MATPRODUCT_AB>>(result);
  if (type == MATPRODUCT_AtB) set_numeric_phase<MatProductNumeric_SheafDense<MATPRODUCT_AtB>>(result);
  if (type == MATPRODUCT_ABt) set_numeric_phase<MatProductNumeric_SheafDense<MATPRODUCT_ABt>>(result);
  return true;
}

}  // namespace sheaf::plugin
