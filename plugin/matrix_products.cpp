// Who makes a product of an aijsheaf matrix with others: Sheaf if it can, and else whoever would for aij.
#include "plugin/matrix_products.hpp"

#include <algorithm>
#include <utility>

#include "kernels/backend/error.hpp"
#include "plugin/aij_access.hpp"
#include "plugin/collective.hpp"
#include "plugin/function_name.hpp"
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

PetscErrorCode MatProductSetFromOptions_Sheaf(Mat result);

/// PETSc looks for products by exact type names, so this repeats its search with each aijsheaf taken as its parent.
void choose_as_for_aij(Mat result) {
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
}

/// Whether Sheaf has the product for operands of these types. Their sizes and states may still leave it to PETSc.
bool is_candidate(const Mat_Product& product) {
  if (is_complex) return false;
  const std::vector<Operand> operands = operands_of(product.type, product.A, product.B, product.C);
  const auto count = [&](auto... types) {
    return std::ranges::count_if(operands,
                                 [&](const Operand& operand) { return derives_from(operand.matrix, types...); });
  };
  if (count(MATSEQAIJ, MATSEQMAIJ) == std::ssize(operands) || count(MATMPIAIJ) == std::ssize(operands)) return true;
  if (operands.size() != 2) return false;
  if (is_sheaf_matrix(product.A)) {
    return product.type != MATPRODUCT_ABt && (count(MATSEQAIJ, MATSEQDENSE) == 2 || count(MATMPIAIJ, MATMPIDENSE) == 2);
  }
  return product.type != MATPRODUCT_AtB && count(MATSEQAIJ, MATSEQDENSE) == 2;
}

PetscErrorCode MatProductSymbolic_Sheaf(Mat result) {
  return guarded(__func__, [&] {
    const Mat_Product& product = *result->product;
    const bool has_dense = is_dense(product.A) || is_dense(product.B);
    // PETSc makes a dense PtAP or RARt in two steps, and starts only the second again, with the first one's operands.
    if (has_dense && product.Dwork != nullptr) {
      throw Error(Error::Cause::unsupported,
                  "a dense triple product cannot be reused with a virtual transpose or operands of other types");
    }
    if (has_dense ? start_dense_product(result) : start_sparse_product(result)) return;
    result->ops->productsymbolic = nullptr;
    choose_as_for_aij(result);
    if (result->ops->productsymbolic == nullptr) {
      result->ops->productsymbolic = MatProductSymbolic_Sheaf;
      if (has_dense && start_dense_product(result, true)) return;
      throw Error(Error::Cause::unsupported, std::string("the product ") + MatProductTypes[product.type] +
                                                 " needs assembled operands, and cannot force diagonal entries");
    }
    check(result->ops->productsymbolic(result));
  });
}

PetscErrorCode MatProductSetFromOptions_Sheaf(Mat result) {
  return guarded(__func__, [&] {
    Mat_Product& product = *result->product;
    if (product.type == MATPRODUCT_PtAP && derives_from(product.B, MATMPIMAIJ)) {
      // For this product mpiaij also converts the interpolation in place.
      check(MatConvert(product.B, MATMPIAIJ, MAT_INPLACE_MATRIX, &product.B));
      check(MatConvert(product.B, MATMPIAIJSHEAF, MAT_INPLACE_MATRIX, &product.B));
    }
    if (!is_candidate(product)) return choose_as_for_aij(result);
    result->ops->productsymbolic = MatProductSymbolic_Sheaf;
  });
}

/// PETSc resolves virtual transposes itself, except in a product of three matrices.
Operand first_of_three(Mat matrix) {
  if (!derives_from(matrix, MATTRANSPOSEVIRTUAL)) return {matrix};
  check(require_plain_transpose(matrix));
  check(MatTransposeGetMat(matrix, &matrix));
  return {matrix, true};
}

bool splits_agree(PetscLayout first, PetscLayout second) {
  PetscBool agree = PETSC_FALSE;
  check(PetscLayoutCompare(first, second, &agree));
  return agree;
}

}  // namespace

std::vector<Operand> operands_of(MatProductType type, Mat a, Mat b, Mat c) {
  switch (type) {
    case MATPRODUCT_AB:
      return {{a}, {b}};
    case MATPRODUCT_AtB:
      return {{a, true}, {b}};
    case MATPRODUCT_ABt:
      return {{a}, {b, true}};
    case MATPRODUCT_PtAP:
      return {{b, true}, {a}, {b}};
    case MATPRODUCT_RARt:
      return {{b}, {a}, {b, true}};
    case MATPRODUCT_ABC:
      return {first_of_three(a), {b}, {c}};
    default:
      reject("the product has no type");
  }
}

void check_splits(std::span<const Operand> operands, Mat result) {
  for (std::size_t k = 1; k < operands.size(); ++k) {
    PetscLayout columns = operands[k - 1].columns();
    PetscLayout rows = operands[k].rows();
    if (splits_agree(columns, rows)) continue;
    reject("factor " + std::to_string(k) + " of the product has " + std::to_string(columns->N) +
           " columns, and the next one has " + std::to_string(rows->N) + " rows" +
           (columns->N == rows->N ? " that are split differently" : ""));
  }
  if (result == nullptr) return;
  if (splits_agree(result->rmap, operands.front().rows()) && splits_agree(result->cmap, operands.back().columns()))
    return;
  reject("the result's rows or columns differ from the product's, in number or in their split");
}

void set_result_type(Mat result, MatType type) {
  const Step symbolic = result->ops->productsymbolic;
  create_together(result, [&] { check(MatSetType(result, type)); });
  result->ops->productsymbolic = symbolic;
}

void offer_matrix_products(Mat matrix) {
  Step& parent = derives_from(matrix, MATSEQAIJ) ? sequential_choice : parallel_choice;
  parent = std::exchange(matrix->ops->productsetfromoptions, MatProductSetFromOptions_Sheaf);
  check(PetscObjectComposeFunction(as_object(matrix), any_type_name, MatProductSetFromOptions_Sheaf));
  // A virtual transpose would be asked before that, and refuse three factors.
  const char* const plain = derives_from(matrix, MATSEQAIJ) ? "_" MATSEQAIJ : "_" MATMPIAIJ;
  for (const auto& [second, third] : {std::array{"sheaf", "sheaf"}, {"sheaf", ""}, {"", "sheaf"}}) {
    const FunctionName name{"MatProductSetFromOptions_", MATTRANSPOSEVIRTUAL, plain, second, plain, third, "_C"};
    check(PetscObjectComposeFunction(as_object(matrix), name.c_str(), MatProductSetFromOptions_Sheaf));
  }
}

void withdraw_matrix_products(Mat matrix) {
  check(PetscObjectComposeFunction(as_object(matrix), any_type_name, Step{}));
}

}  // namespace sheaf::plugin
