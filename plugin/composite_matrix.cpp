#include "plugin/composite_matrix.hpp"

#include <petscsf.h>

#include <algorithm>
#include <cmath>

#include "plugin/aij_access.hpp"
#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

bool is_kronecker(Mat matrix) { return derives_from(matrix, MATSEQKAIJ, MATMPIKAIJ); }

/// I (x) S + A (x) T, with both factors by columns and zero where they are absent.
class Kronecker {
 public:
  explicit Kronecker(Mat matrix) {
    const PetscScalar* given_s = nullptr;
    const PetscScalar* given_t = nullptr;
    check(MatKAIJGetAIJ(matrix, &a));
    check(MatKAIJGetSRead(matrix, &p, &q, &given_s));
    check(MatKAIJGetTRead(matrix, nullptr, nullptr, &given_t));
    s.resize(std::size_t(p) * q);
    t.resize(s.size());
    if (given_s != nullptr) std::copy_n(given_s, s.size(), s.begin());
    if (given_t != nullptr) std::copy_n(given_t, t.size(), t.begin());
    if (given_t == nullptr && p == q && a->assembled && has_identity(matrix)) {
      for (PetscInt i = 0; i < p; ++i) t[i + i * p] = 1;
    }
    check(MatKAIJRestoreSRead(matrix, &given_s));
    check(MatKAIJRestoreTRead(matrix, &given_t));
  }

  /// The column of A at which S joins a row, which is beyond this rank's if it has none.
  PetscInt diagonal_column(PetscInt row) const { return a->cmap->rstart + (row - a->rmap->rstart); }

  Mat a = nullptr;
  PetscInt p = 0;
  PetscInt q = 0;
  std::vector<PetscScalar> s;
  std::vector<PetscScalar> t;

 private:
  /// PETSc gives out no T if it is the identity, just as if it is absent. An entry where they differ tells which.
  bool has_identity(Mat matrix) const {
    PetscInt stage = 0;
    for (PetscInt i = 1; i < p; ++i) stage = std::abs(s[i + i * p]) < std::abs(s[stage + stage * p]) ? i : stage;
    const auto without_t = [&](PetscInt row, PetscInt column) {
      return column == diagonal_column(row) ? s[stage + stage * p] : PetscScalar{};
    };
    for (PetscInt row = a->rmap->rstart; row < a->rmap->rend; ++row) {
      PetscInt telling = -1;
      for_each_in_row(a, row, [&](PetscInt column, PetscScalar value) {
        if (without_t(row, column) + value != without_t(row, column)) telling = column;
      });
      if (telling < 0) continue;
      bool differs = false;
      for_each_in_row(matrix, row * p + stage, [&](PetscInt column, PetscScalar value) {
        differs |= column == telling * q + stage && value != without_t(row, telling);
      });
      return differs;
    }
    return false;
  }
};

Triplets kronecker_triplets(Mat matrix) {
  const Kronecker product(matrix);
  const auto nonzeros_of = [&](const std::vector<PetscScalar>& factor) {
    Triplets nonzeros;
    for (PetscInt k = 0; k < std::ssize(factor); ++k) {
      if (factor[k] != PetscScalar{}) nonzeros.add(k % product.p, k / product.p, factor[k]);
    }
    return nonzeros;
  };
  const Triplets s = nonzeros_of(product.s);
  const Triplets t = nonzeros_of(product.t);
  Triplets result;
  const auto add_block = [&](PetscInt row, PetscInt column, PetscScalar scale, const Triplets& block) {
    for (std::size_t k = 0; k < block.values.size(); ++k) {
      result.add(row * product.p + block.rows[k], column * product.q + block.columns[k], scale * block.values[k]);
    }
  };
  for (PetscInt row = product.a->rmap->rstart; row < product.a->rmap->rend; ++row) {
    for_each_in_row(product.a, row, [&](PetscInt column, PetscScalar value) { add_block(row, column, value, t); });
    if (product.diagonal_column(row) < product.a->cmap->rend) add_block(row, product.diagonal_column(row), 1, s);
  }
  return result;
}

template <class Visit>
void for_each_block(Mat nest, const Visit& visit) {
  PetscInt rows = 0;
  PetscInt columns = 0;
  Mat** blocks = nullptr;
  check(MatNestGetSubMats(nest, &rows, &columns, &blocks));
  for (PetscInt i = 0; i < rows; ++i) {
    for (PetscInt j = 0; j < columns; ++j) {
      if (blocks[i][j] != nullptr) visit(i, j, blocks[i][j]);
    }
  }
}

/// Replaces each index by that entry of `list`, which is split over the ranks as `layout` is. Collective.
void renumber(const Communicator& ranks, std::vector<PetscInt>& indices, PetscLayout layout, IS list) {
  const auto is_own = [&](PetscInt index) { return index >= layout->rstart && index < layout->rend; };
  std::vector<PetscInt> remote;
  std::ranges::remove_copy_if(indices, std::back_inserter(remote), is_own);
  std::vector<PetscInt> fetched(remote.size());
  const PetscInt* own = nullptr;
  check(ISGetIndices(list, &own));
  if (ranks.any(!remote.empty())) {
    Owned<PetscSF> graph;
    check(PetscSFCreate(layout->comm, graph.out()));
    check(
        PetscSFSetGraphLayout(graph.get(), layout, PetscInt(remote.size()), nullptr, PETSC_COPY_VALUES, remote.data()));
    check(PetscSFBcastBegin(graph.get(), MPIU_INT, own, fetched.data(), MPI_REPLACE));
    check(PetscSFBcastEnd(graph.get(), MPIU_INT, own, fetched.data(), MPI_REPLACE));
  }
  auto next = fetched.begin();
  for (PetscInt& index : indices) index = is_own(index) ? own[index - layout->rstart] : *next++;
  check(ISRestoreIndices(list, &own));
}

Triplets nest_triplets(Mat nest) {
  const Communicator& ranks = ranks_of(as_object(nest));
  PetscInt rows = 0;
  PetscInt columns = 0;
  check(MatNestGetSize(nest, &rows, &columns));
  std::vector<IS> row_lists(rows);
  std::vector<IS> column_lists(columns);
  check(MatNestGetISs(nest, row_lists.data(), column_lists.data()));
  Triplets result;
  for_each_block(nest, [&](PetscInt i, PetscInt j, Mat block) {
    Triplets part = triplets_of(block);
    renumber(ranks, part.rows, block->rmap, row_lists[i]);
    renumber(ranks, part.columns, block->cmap, column_lists[j]);
    for (std::size_t k = 0; k < part.values.size(); ++k) result.add(part.rows[k], part.columns[k], part.values[k]);
  });
  return result;
}

}  // namespace

bool is_composite(Mat matrix) { return derives_from(matrix, MATNEST) || is_kronecker(matrix); }

std::vector<Mat> parts_of_composite(Mat matrix) {
  std::vector<Mat> parts;
  if (is_kronecker(matrix)) {
    check(MatKAIJGetAIJ(matrix, &parts.emplace_back()));
  } else {
    for_each_block(matrix, [&](PetscInt /*i*/, PetscInt /*j*/, Mat block) { parts.push_back(block); });
  }
  return parts;
}

std::vector<Scalar> coefficients_of_composite(Mat matrix) {
  if (!is_kronecker(matrix)) return {};
  Kronecker product(matrix);
  product.s.insert(product.s.end(), product.t.begin(), product.t.end());
  const Scalar* const reals = as_reals(product.s.data());
  return {reals, reals + product.s.size() * scalar_width};
}

Triplets triplets_of(Mat matrix) {
  if (is_composite(matrix)) return is_kronecker(matrix) ? kronecker_triplets(matrix) : nest_triplets(matrix);
  Owned<Mat> both_triangles;
  if (is_triangle(matrix)) {
    check(MatConvert(matrix, MATAIJ, MAT_INITIAL_MATRIX, both_triangles.out()));
    matrix = both_triangles.get();
  }
  Triplets result;
  ranks_of(as_object(matrix)).together([&] {
    for (PetscInt row = matrix->rmap->rstart; row < matrix->rmap->rend; ++row) {
      for_each_in_row(matrix, row, [&](PetscInt column, PetscScalar value) { result.add(row, column, value); });
    }
  });
  return result;
}

}  // namespace sheaf::plugin
