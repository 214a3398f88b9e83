// Products of an aijsheaf matrix with other matrices are PETSc's own. PETSc looks for them by exact type names, so this
// repeats its search with each aijsheaf operand taken as its parent.
#include <algorithm>
#include <utility>

#include "plugin/handles.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

using Step = PetscErrorCode (*)(Mat);
constexpr const char* any_type_name = "MatProductSetFromOptions_anytype_C";

Step sequential_choice = nullptr;
Step parallel_choice = nullptr;
Step parent_symbolic_abt = nullptr;

const char* plain_type(Mat matrix) {
  if (!is_sheaf_matrix(matrix)) return as_object(matrix)->type_name;
  return derives_from(matrix, MATSEQAIJ) ? MATSEQAIJ : MATMPIAIJ;
}

Step plain_choice(Mat matrix) {
  if (!is_sheaf_matrix(matrix)) return matrix->ops->productsetfromoptions;
  return derives_from(matrix, MATSEQAIJ) ? sequential_choice : parallel_choice;
}

/// PETSc gives B's transpose A's type, which would empty it if that meant going from aijsheaf to aij.
PetscErrorCode MatProductSymbolic_AIJ_SheafTranspose(Mat result) {
  PetscObject right = as_object(result->product->B);
  PetscFunctionBegin;
  PetscCall(PetscObjectChangeTypeName(right, MATSEQAIJ));
  const PetscErrorCode code = parent_symbolic_abt(result);
  PetscCall(PetscObjectChangeTypeName(right, MATSEQAIJSHEAF));
  PetscFunctionReturn(code);
}

PetscErrorCode MatProductSetFromOptions_Sheaf(Mat result) {
  return guarded(__func__, [&] {
    const Mat_Product& product = *result->product;
    std::vector<Mat> operands{product.A, product.B};
    if (product.type == MATPRODUCT_ABC) operands.push_back(product.C);
    const auto attempt = [&](Step choose) {
      if (choose != nullptr && result->ops->productsymbolic == nullptr) check(choose(result));
    };
    const auto composed = [&](const std::string& name) {
      for (Mat operand : operands) {
        Step found = nullptr;
        check(PetscObjectQueryFunction(as_object(operand), name.c_str(), &found));
        if (found != nullptr && found != MatProductSetFromOptions_Sheaf) return found;
      }
      return Step{};
    };
    const Step first = plain_choice(product.A);
    if (std::ranges::all_of(operands, [&](Mat operand) { return plain_choice(operand) == first; })) attempt(first);
    std::string name = "MatProductSetFromOptions";
    for (Mat operand : operands) name += std::string("_") + plain_type(operand);
    attempt(composed(name + "_C"));
    attempt(composed(any_type_name));

    Step& symbolic = result->ops->productsymbolic;
    if (product.type == MATPRODUCT_ABt && derives_from(product.A, MATSEQAIJ) && !is_sheaf_matrix(product.A) &&
        derives_from(product.B, MATSEQAIJSHEAF) && symbolic != nullptr &&
        symbolic != MatProductSymbolic_AIJ_SheafTranspose) {
      parent_symbolic_abt = std::exchange(symbolic, MatProductSymbolic_AIJ_SheafTranspose);
    }
  });
}

}  // namespace

void offer_matrix_products(Mat matrix) {
  Step& parent = derives_from(matrix, MATSEQAIJ) ? sequential_choice : parallel_choice;
  parent = std::exchange(matrix->ops->productsetfromoptions, MatProductSetFromOptions_Sheaf);
  check(PetscObjectComposeFunction(as_object(matrix), any_type_name, MatProductSetFromOptions_Sheaf));
}

void withdraw_matrix_products(Mat matrix) {
  check(PetscObjectComposeFunction(as_object(matrix), any_type_name, Step{}));
}

}  // namespace sheaf::plugin
