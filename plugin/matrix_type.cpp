// Mat aijsheaf: PETSc's AIJ matrix, whose products and sweeps use device copies. Its host values are always current.
#include <cstring>
#include <optional>

#include "kernels/backend/error.hpp"
#include "plugin/aij_copy.hpp"
#include "plugin/batch_type.hpp"
#include "plugin/collective.hpp"
#include "plugin/device_rows.hpp"
#include "plugin/function_name.hpp"
#include "plugin/handles.hpp"
#include "plugin/matrix_sor.hpp"
#include "plugin/matrix_transpose.hpp"
#include "plugin/operands.hpp"
#include "plugin/runtime.hpp"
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
template <bool Transposed, bool Hermitian = false>
PetscErrorCode multiply_add(Mat matrix, Vec x, Vec addend, Vec y) {
  return guarded("MatMult_Sheaf", [&] {
    const auto copy = device_matrix(matrix, Transposed);
    multiply_vectors(matrix, Transposed, x, addend, y, [&](Product product) {
      product.conjugated = Transposed && !Hermitian;
      copy->multiply(product);
    });
    check(PetscLogFlops(2 * copies_of(matrix).entries));
  });
}

PetscErrorCode MatMult_Sheaf(Mat matrix, Vec x, Vec y) { return multiply_add<false>(matrix, x, nullptr, y); }

PetscErrorCode MatResidual_Sheaf(Mat matrix, Vec b, Vec x, Vec residual) {
  return guarded(__func__, [&] {
    // The program may have set a product of its own. MatMult() also raises the errors.
    if (matrix->ops->mult != MatMult_Sheaf || !matrix->assembled || matrix->factortype != MAT_FACTOR_NONE ||
        x == residual) {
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

template <Family& Of>
PetscErrorCode MatGetDiagonal_Sheaf(Mat matrix, Vec result) {
  return guarded(__func__, [&] {
    if (is_complex || matrix->factortype != MAT_FACTOR_NONE || !lives_on_device(result) ||
        device().shares_host_memory() || matrix->rmap->N != matrix->cmap->N || matrix->rmap->n != matrix->cmap->n ||
        matrix->rmap->rstart != matrix->cmap->rstart || result->map->n != matrix->rmap->n) {
      return check(Of.inherited.getdiagonal(matrix, result));
    }
    auto& cached = copies_of(matrix).diagonal;
    if (const MatrixVersion version = version_of(matrix); version != cached.version) {
      cached.copy = {device(), "sheaf::matrix::diagonal", diagonal(AijRows(matrix).view().owned)};
      cached.version = version;
    }
    Operands operands;
    device().copy(operands.overwrite(result), cached.copy.data(), cached.copy.bytes());
    operands.commit();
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
  check(PetscObjectCompose(as_object(matrix), copies_name, nullptr));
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
    operations.mult = MatMult_Sheaf;
    operations.residual = MatResidual_Sheaf;
    operations.multtranspose = [](Mat a, Vec x, Vec y) { return multiply_add<true>(a, x, nullptr, y); };
    operations.multadd = multiply_add<false>;
    operations.multtransposeadd = multiply_add<true>;
    if (is_complex) {
      operations.multhermitiantranspose = [](Mat a, Vec x, Vec y) {
        return multiply_add<true, true>(a, x, nullptr, y);
      };
      operations.multhermitiantransposeadd = multiply_add<true, true>;
    }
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

void register_matrix_types() {
  check(MatRegisterRootName(MATAIJSHEAF, MATSEQAIJSHEAF, MATMPIAIJSHEAF));
  check(MatRegister(MATSEQAIJSHEAF, MatCreate_Sheaf<sequential>));
  check(MatRegister(MATMPIAIJSHEAF, MatCreate_Sheaf<parallel>));
}

}  // namespace sheaf::plugin

PetscErrorCode MatSheafGetDeviceBytes(Mat matrix, PetscInt64* bytes) {
  using namespace sheaf::plugin;
  return guarded(__func__, [&] {
    if (is_batch(matrix)) {
      *bytes = PetscInt64(batch_device_bytes(matrix));
      return;
    }
    if (!is_sheaf_matrix(matrix)) throw sheaf::Error(sheaf::Error::Cause::bad_input, "the matrix is not an aijsheaf");
    const DeviceCopies& copies = copies_of(matrix);
    *bytes = PetscInt64(copies.diagonal.copy.bytes() + sor_device_bytes(matrix) + device_rows_bytes(matrix));
    for (const auto& copy : {copies.forward.copy, copies.transposed.copy}) {
      if (copy) *bytes += PetscInt64(copy->device_bytes());
    }
  });
}
