#include "plugin/matrix_maij.hpp"

#include "plugin/device_rows.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

struct Expansion {
  Owned<Mat> matrix;
  std::optional<MatrixVersion> version;
};

Csr expand(const CsrView& nodes, Index unknowns) {
  Csr expanded;
  narrow(Offset{nodes.entries()} * unknowns, "entries");
  expanded.columns = narrow(Offset{nodes.columns} * unknowns, "columns");
  expanded.column_indices.reserve(std::size_t(nodes.entries()) * unknowns);
  expanded.values.reserve(std::size_t(nodes.entries()) * unknowns);
  for (Index row = 0; row < nodes.rows; ++row) {
    for (Index unknown = 0; unknown < unknowns; ++unknown) {
      for (Index k = nodes.row_starts[row]; k < nodes.row_starts[row + 1]; ++k) {
        expanded.add(nodes.column_indices[k] * unknowns + unknown, nodes.values[k]);
      }
      expanded.end_row();
    }
  }
  return expanded;
}

template <auto Operation, class... Vectors>
PetscErrorCode MatMult_SheafMAIJ(Mat maij, Vectors... vectors) {
  return guarded(__func__, [&] {
    Mat expansion = expansion_of(maij);
    check((expansion->ops[0].*Operation)(expansion, vectors...));
  });
}

}  // namespace

Mat expansion_of(Mat maij) {
  auto& expansion = attached<Expansion>(as_object(maij), "SheafExpansion");
  Mat nodes = nullptr;
  check(MatMAIJGetAIJ(maij, &nodes));
  const MatrixVersion version = version_of(nodes);
  if (version == expansion.version) return expansion.matrix.get();

  expansion.version.reset();
  const Csr host = expand(AijRows(nodes).view().owned, block_size_of(maij));
  Device& where = device_for(std::ssize(host.values));
  const DeviceRowBlock rows = to_device(where, {host});
  check(MatCreate(PETSC_COMM_SELF, expansion.matrix.out()));
  Mat matrix = expansion.matrix.get();
  check(MatSetSizes(matrix, host.rows(), host.columns, host.rows(), host.columns));
  check(MatSetType(matrix, MATSEQAIJSHEAF));
  set_rows(matrix, where, rows, copy_of(where, rows));
  expansion.version = version;
  if (device().shares_host_memory()) return matrix;

  maij->ops->mult = MatMult_SheafMAIJ<&_MatOps::mult>;
  maij->ops->multadd = MatMult_SheafMAIJ<&_MatOps::multadd>;
  maij->ops->multtranspose = MatMult_SheafMAIJ<&_MatOps::multtranspose>;
  maij->ops->multtransposeadd = MatMult_SheafMAIJ<&_MatOps::multtransposeadd>;
  return matrix;
}

}  // namespace sheaf::plugin
