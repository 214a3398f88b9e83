#include "kernels/blas/recipe.hpp"

#include "kernels/backend/error.hpp"

namespace sheaf::blas {
namespace {

Band triangle(Triangle side, bool has_diagonal, bool conjugated) {
  const Index gap = has_diagonal ? 0 : 1;
  return side == Triangle::lower ? Band{-Band::far, -gap, conjugated} : Band{gap, Band::far, conjugated};
}

}  // namespace

Recipe recipe_of(const Form& form, const DeviceCsrView& stored, int parts) {
  const bool is_complex = parts == 2;
  const bool transposes = form.op == Op::transpose || form.op == Op::adjoint;
  const bool conjugates = is_complex && (form.op == Op::conjugate || form.op == Op::adjoint);
  const bool is_unit = form.diagonal == Diagonal::unit;
  Recipe recipe{transposes ? stored.columns : stored.rows, transposes ? stored.rows : stored.columns, {}, {}, is_unit};
  Band& only = transposes ? recipe.mirrored : recipe.own;
  if (form.structure == Structure::general) {
    if (is_unit) reject("a general matrix cannot have a unit diagonal");
    only = {-Band::far, Band::far, conjugates};
    return recipe;
  }
  if (form.side == Triangle::both) reject("the stored triangle is lower or upper");
  if (stored.rows != stored.columns) {
    reject("a symmetric, Hermitian or triangular matrix is square, but this one is " +
           shape_of(stored.rows, stored.columns));
  }
  if (form.structure == Structure::triangular) {
    only = triangle(form.side, !is_unit, conjugates);
    return recipe;
  }
  // A Hermitian matrix's transpose is its conjugate.
  const bool is_hermitian = is_complex && form.structure == Structure::hermitian;
  recipe.own = triangle(form.side, !is_unit, conjugates != (is_hermitian && transposes));
  recipe.mirrored = triangle(form.side, false, recipe.own.conjugated != is_hermitian);
  recipe.has_real_diagonal = is_hermitian && !is_unit;
  return recipe;
}

std::string shape_of(Offset rows, Offset columns) { return std::to_string(rows) + " x " + std::to_string(columns); }

}  // namespace sheaf::blas
