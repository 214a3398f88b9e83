// Mat aijsheaf: PETSc's AIJ matrix, whose products and sweeps use device copies. Its host values are always current.
#include "plugin/aij_copy.hpp"
#include "plugin/function_name.hpp"
#include "plugin/handles.hpp"
#include "plugin/matrix_copies.hpp"
#include "plugin/matrix_sor.hpp"
#include "plugin/matrix_transpose.hpp"
#include "plugin/types.hpp"

namespace sheaf::plugin {
namespace {

struct Family {
  std::string parent;
  std::string name;
  /// Those of a new matrix of the parent type.
  _MatOps inherited = {};
};
Family sequential{MATSEQAIJ, MATSEQAIJSHEAF};
Family parallel{MATMPIAIJ, MATMPIAIJSHEAF};

template <Family& Of>
PetscErrorCode MatGetDiagonal_Sheaf(Mat matrix, Vec result) {
  return guarded(__func__, [&] {
    if (!diagonal_on_device(matrix, result)) check(Of.inherited.getdiagonal(matrix, result));
  });
}

template <Family& Of>
PetscErrorCode MatSOR_Sheaf(Mat matrix, Vec b, PetscReal omega, MatSORType flags, PetscReal shift, PetscInt its,
                            PetscInt lits, Vec x) {
  return guarded(__func__, [&] {
    if (sor_on_device(matrix, {b, omega, flags, shift, its, lits, x})) return;
    check(Of.inherited.sor(matrix, b, omega, flags, shift, its, lits, x));
  });
}

template <Family& Of>
PetscErrorCode MatDestroy_Sheaf(Mat matrix);

template <Family& Of>
PetscErrorCode MatTranspose_Sheaf(Mat matrix, MatReuse reuse, Mat* result) {
  return guarded(__func__, [&] {
    if (matrix->ops->destroy == MatDestroy_Sheaf<Of> && transpose_matrix(matrix, reuse, result)) return;
    check(Of.inherited.transpose(matrix, reuse, result));
  });
}

template <Family& Of>
PetscErrorCode MatSetOption_Sheaf(Mat matrix, MatOption option, PetscBool value) {
  return guarded(__func__, [&] {
    check(Of.inherited.setoption(matrix, option, value));
    if (option == MAT_USE_INODES) note_use_of_inodes(matrix, value);
  });
}

/// `visit` may compose and withdraw functions. Creation and destruction stay off the C++ heap, so that they cannot be
/// left half done.
template <class Visit>
void for_each_composed_name(Mat matrix, const Visit& visit) {
  const char** names = nullptr;
  int count = 0;
  check(PetscFunctionListGet(as_object(matrix)->qlist, &names, &count));
  const auto release = [](const char** list) { static_cast<void>(PetscFree(list)); };
  const std::unique_ptr<const char*, decltype(release)> owner(names);
  for (int k = 0; k < count; ++k) {
    if (names[k] != nullptr) visit(FunctionName{names[k]});
  }
}

using AnyFunction = PetscErrorCode (*)();

/// PETSc finds converters by exact type names, so the parent's are offered under this type's too.
/// Those to the parent's other subtypes would keep some of this type's operations, so `to_sibling` replaces them.
void alias_parent_converters(Mat matrix, const Family& family, decltype(_MatOps::convert) to_sibling) {
  const FunctionName prefix{"MatConvert_", family.parent, "_"};
  for_each_composed_name(matrix, [&](const FunctionName& name) {
    if (!name.view().starts_with(prefix.view())) return;
    const std::string_view target = name.view().substr(prefix.view().size());
    AnyFunction function = nullptr;
    check(PetscObjectQueryFunction(as_object(matrix), name.c_str(), &function));
    const FunctionName alias{"MatConvert_", family.name, "_", target};
    check(target.starts_with(family.parent) ? PetscObjectComposeFunction(as_object(matrix), alias.c_str(), to_sibling)
                                            : PetscObjectComposeFunction(as_object(matrix), alias.c_str(), function));
  });
}

void drop_attachments(Mat matrix, const Family& family) {
  drop_device_copies(matrix);
  drop_sor(matrix);
  withdraw_matrix_products(matrix);
  for_each_composed_name(matrix, [&](const FunctionName& name) {
    if (name.view().find(family.name) == std::string_view::npos) return;
    check(PetscObjectComposeFunction(as_object(matrix), name.c_str(), AnyFunction{}));
  });
}

template <Family& Of>
PetscErrorCode MatDestroy_Sheaf(Mat matrix) {
  return guarded(__func__, [&] {
    drop_attachments(matrix, Of);
    check(Of.inherited.destroy(matrix));
  });
}

/// The matrix whose type a converter between a parent and its aijsheaf has to change.
Mat copy_for_conversion(Mat source, MatReuse reuse, Mat* target) {
  if (reuse == MAT_INITIAL_MATRIX) check(MatDuplicate(source, MAT_COPY_VALUES, target));
  if (reuse == MAT_REUSE_MATRIX) check(MatCopy(source, *target, SAME_NONZERO_PATTERN));
  return *target;
}

template <Family& Of>
PetscErrorCode MatConvert_Sheaf_AIJ(Mat source, MatType /*type*/, MatReuse reuse, Mat* target) {
  return guarded(__func__, [&] {
    Mat matrix = copy_for_conversion(source, reuse, target);
    if (!is_sheaf_matrix(matrix)) return;
    drop_attachments(matrix, Of);
    _MatOps& operations = *matrix->ops;
    if (operations.destroy == MatDestroy_Sheaf<Of>) operations.destroy = Of.inherited.destroy;
    operations.getdiagonal = Of.inherited.getdiagonal;
    operations.sor = Of.inherited.sor;
    operations.transpose = Of.inherited.transpose;
    operations.setoption = Of.inherited.setoption;
    operations.convertfrom = Of.inherited.convertfrom;
    operations.createsubmatrix = Of.inherited.createsubmatrix;
    operations.mult = Of.inherited.mult;
    operations.residual = Of.inherited.residual;
    operations.multtranspose = Of.inherited.multtranspose;
    operations.multadd = Of.inherited.multadd;
    operations.multtransposeadd = Of.inherited.multtransposeadd;
    operations.multhermitiantranspose = Of.inherited.multhermitiantranspose;
    operations.multhermitiantransposeadd = Of.inherited.multhermitiantransposeadd;
    operations.productsetfromoptions = Of.inherited.productsetfromoptions;
    check(MatSetVecType(matrix, VECSTANDARD));
    check(PetscObjectChangeTypeName(as_object(matrix), Of.parent.c_str()));
  });
}

template <Family& Of>
PetscErrorCode MatConvert_Sheaf_Sibling(Mat source, MatType type, MatReuse reuse, Mat* target) {
  return guarded(__func__, [&] {
    check(MatConvert_Sheaf_AIJ<Of>(source, nullptr, reuse, target));
    check(MatConvert(*target, type, MAT_INPLACE_MATRIX, target));
  });
}

/// Other formats know how to become aij, but not aijsheaf.
PetscErrorCode MatConvert_Any_Sheaf(Mat source, MatType type, MatReuse reuse, Mat* target) {
  return guarded(__func__, [&] {
    Owned<Mat> result;
    copy_as_aij(source, result.out());
    check(MatSetType(result.get(), type));
    if (reuse == MAT_REUSE_MATRIX) return check(MatCopy(result.get(), *target, DIFFERENT_NONZERO_PATTERN));
    Mat made = result.release();
    if (reuse == MAT_INPLACE_MATRIX) return check(MatHeaderReplace(source, &made));
    *target = made;
  });
}

/// The parent makes a plain matrix when the rows and columns stay on their ranks, as on some of GAMG's coarse levels.
PetscErrorCode MatCreateSubMatrix_Sheaf(Mat matrix, IS rows, IS columns, MatReuse reuse, Mat* part) {
  return guarded(__func__, [&] {
    check(parallel.inherited.createsubmatrix(matrix, rows, columns, reuse, part));
    if (reuse == MAT_INITIAL_MATRIX) check(MatSetType(*part, MATMPIAIJSHEAF));
  });
}

template <Family& Of>
PetscErrorCode MatConvert_AIJ_Sheaf(Mat source, MatType /*type*/, MatReuse reuse, Mat* target) {
  return guarded(__func__, [&] {
    Mat matrix = copy_for_conversion(source, reuse, target);
    if (is_sheaf_matrix(matrix)) return;
    _MatOps& operations = *matrix->ops;
    // The results of MatCreateSubMatrices() have a destructor of their own, and must keep it.
    if (operations.destroy == Of.inherited.destroy) operations.destroy = MatDestroy_Sheaf<Of>;
    // axpy, copy and equal stay the parent's: PETSc is many times slower when they differ from the other operand's.
    operations.getdiagonal = MatGetDiagonal_Sheaf<Of>;
    operations.sor = MatSOR_Sheaf<Of>;
    operations.transpose = MatTranspose_Sheaf<Of>;
    operations.setoption = MatSetOption_Sheaf<Of>;
    operations.convertfrom = MatConvert_Any_Sheaf;
    if (&Of == &parallel) operations.createsubmatrix = MatCreateSubMatrix_Sheaf;
    set_vector_products(operations);
    alias_parent_converters(matrix, Of, MatConvert_Sheaf_Sibling<Of>);
    offer_matrix_products(matrix);
    const FunctionName there{"MatConvert_", Of.parent, "_", Of.name, "_C"};
    const FunctionName back{"MatConvert_", Of.name, "_", Of.parent, "_C"};
    check(PetscObjectComposeFunction(as_object(matrix), there.c_str(), MatConvert_AIJ_Sheaf<Of>));
    check(PetscObjectComposeFunction(as_object(matrix), back.c_str(), MatConvert_Sheaf_AIJ<Of>));
    check(MatSetVecType(matrix, VECSHEAF));
    check(PetscObjectChangeTypeName(as_object(matrix), Of.name.c_str()));
  });
}

template <Family& Of>
PetscErrorCode MatCreate_Sheaf(Mat matrix) {
  // A program may preallocate and then call MatSetFromOptions(). The change of type has dropped that storage.
  // Each MatSetType(), this one included, has counted as a new pattern.
  const bool had_storage = matrix->nonzerostate > 1 && matrix->rmap->setupcalled;
  PetscFunctionBegin;
  PetscCall(PetscObjectChangeTypeName(as_object(matrix), nullptr));
  PetscCall(MatSetType(matrix, Of.parent.c_str()));
  Of.inherited = *matrix->ops;
  PetscCall(MatConvert_AIJ_Sheaf<Of>(matrix, nullptr, MAT_INPLACE_MATRIX, &matrix));
  if (had_storage && !matrices_set_themselves_up) PetscCall(MatSetUp(matrix));
  PetscFunctionReturn(PETSC_SUCCESS);
}

}  // namespace

bool is_sheaf_matrix(Mat matrix) { return derives_from(matrix, MATSEQAIJSHEAF, MATMPIAIJSHEAF); }

void register_matrix_types() {
  check(MatRegisterRootName(MATAIJSHEAF, MATSEQAIJSHEAF, MATMPIAIJSHEAF));
  check(MatRegister(MATSEQAIJSHEAF, MatCreate_Sheaf<sequential>));
  check(MatRegister(MATMPIAIJSHEAF, MatCreate_Sheaf<parallel>));
}

}  // namespace sheaf::plugin
