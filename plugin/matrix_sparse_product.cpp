// Products of AIJ and MAIJ matrices, made by DistributedProduct.
#include <algorithm>

#include "kernels/backend/error.hpp"
#include "mpi/distributed_product.hpp"
#include "mpi/row_block_sum.hpp"
#include "plugin/device_rows.hpp"
#include "plugin/handles.hpp"
#include "plugin/matrix_maij.hpp"
#include "plugin/matrix_products.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {
namespace {

Mat rows_of(const Operand& operand) {
  return derives_from(operand.matrix, MATSEQMAIJ) ? expansion_of(operand.matrix) : operand.matrix;
}

Index block_size(PetscLayout layout) { return std::max(1, narrow(layout->bs, "rows of a block")); }

/// What the symbolic phase leaves in a result.
class ProductPhases {
 public:
  ProductPhases(Mat result, Device& where)
      : type_(result->product->type),
        where_(where.shared_from_this()),
        ranks_(ranks_of(as_object(result))),
        product_(where, ranks_, {}, gpu_aware_mpi()) {}

  MatProductType type() const { return type_; }
  Device& where() const { return *where_; }

  void symbolic(std::span<const Operand> operands, Mat result) {
    const DistributedFactors factors = factors_of(operands);
    const DeviceRowBlockView pattern = inspect(operands, factors);
    // A call such as MatPtAP() wants the values next, so the result need not be zeroed and assembled twice.
    const bool with_values = result->product->api_user;
    set_rows(result, *where_, pattern, with_values ? values_of(factors) : FillValues());
    result_pattern_ = version_of(result).pattern();
    if (with_values) computed_ = versions_of(operands, result);
  }

  void numeric(std::span<const Operand> operands, Mat result) {
    check_splits(operands, result);
    const DistributedFactors factors = factors_of(operands);
    std::array<Offset, 3> changes{std::exchange(computed_, {}) != versions_of(operands, result),
                                  !has_inspected(operands),
                                  !result->assembled || result_pattern_ != version_of(result).pattern()};
    ranks_.maximum(changes);
    const auto [new_values, new_operands, new_result] = changes;
    if (new_values == 0) return;
    if (new_operands == 0 && new_result == 0) return set_values(result, *where_, values_of(factors));

    result_pattern_.reset();
    if (new_operands != 0) {
      inspect(operands, factors);
      std::vector<std::uint64_t> fingerprints;
      for (const Operand& operand : operands) fingerprints.push_back(fingerprint_of(operand));
      fingerprints_ = std::move(fingerprints);
    }
    const Logged logged(Event::product_numeric);
    store(product_.values(factors), result);
  }

 private:
  static std::uint64_t fingerprint_of(const Operand& operand) {
    return pattern_fingerprint(AijRows(rows_of(operand)).view());
  }

  static std::vector<MatrixVersion> versions_of(std::span<const Operand> operands, Mat result) {
    std::vector<MatrixVersion> versions{version_of(result)};
    for (const Operand& operand : operands) versions.push_back(version_of(rows_of(operand)));
    return versions;
  }

  DistributedFactors factors_of(std::span<const Operand> operands) const {
    DistributedFactors factors;
    ranks_.together([&] {
      for (const Operand& operand : operands) {
        if (operand.matrix->structure_only) reject("a factor of the product has no values");
        Mat matrix = rows_of(operand);
        if (!is_aij(matrix)) reject("a factor of the product is no longer an AIJ matrix");
        factors.push_back(
            {device_rows(matrix, *where_), operand.transposed, block_size(matrix->rmap), block_size(matrix->cmap)});
      }
    });
    return factors;
  }

  FillValues values_of(const DistributedFactors& factors) {
    return [&](Scalar* owned, Scalar* remote) {
      const Logged logged(Event::product_numeric);
      product_.values(factors, owned, remote);
      where_->fence();
    };
  }

  DeviceRowBlockView inspect(std::span<const Operand> operands, const DistributedFactors& factors) {
    const Logged logged(Event::product_symbolic);
    patterns_.clear();
    fingerprints_.clear();
    const DeviceRowBlockView pattern = product_.structure(factors);
    patterns_.reserve(operands.size());
    for (const Operand& operand : operands) patterns_.push_back(version_of(rows_of(operand)).pattern());
    return pattern;
  }

  /// A program may bring new matrices of the old patterns each time. Patterns are hashed only once it has done so.
  bool has_inspected(std::span<const Operand> operands) {
    if (patterns_.empty()) return false;
    for (std::size_t k = 0; k < operands.size(); ++k) {
      const PatternVersion pattern = version_of(rows_of(operands[k])).pattern();
      if (pattern == patterns_[k]) continue;
      if (fingerprints_.empty() || fingerprints_[k] != fingerprint_of(operands[k])) return false;
      patterns_[k] = pattern;
    }
    return true;
  }

  /// As in aij, a result that has every entry of the product keeps its pattern, with zeros in the others.
  void store(const DeviceRowBlockView& product, Mat result) {
    std::optional<RowBlockSum> sum;
    const bool is_assembled = !ranks_.any(!result->assembled);
    if (is_assembled) {
      check(MatZeroEntries(result));
      ranks_.together([&] { sum.emplace(*where_, device_rows(result, *where_), product); });
    }
    if (!is_assembled || ranks_.any(sum->missing_from_a() > 0)) {
      set_rows(result, *where_, product, copy_of(*where_, product));
    } else {
      set_values(result, *where_, [&](Scalar* owned, Scalar* remote) { sum->values(owned, remote); });
      if (sum->missing_from_b() > 0) return;
    }
    result_pattern_ = version_of(result).pattern();
  }

  MatProductType type_;
  std::shared_ptr<Device> where_;
  Communicator ranks_;
  DistributedProduct product_;
  /// Of the operands that the product was inspected for.
  std::vector<PatternVersion> patterns_;
  std::vector<std::uint64_t> fingerprints_;
  /// Set if this is exactly the product's.
  std::optional<PatternVersion> result_pattern_;
  /// Of the result and the operands, from a symbolic phase that made the values until the first numeric one.
  std::vector<MatrixVersion> computed_;
};

PetscErrorCode MatProductNumeric_Sheaf(Mat a, Mat b, Mat result) {
  return guarded(__func__, [&] {
    auto* plan = static_cast<ProductPhases*>(result->product->data);
    if (plan == nullptr) reject("the product has no symbolic phase; call MatProductSymbolic()");
    ranks_of(as_object(result)).together([&] {
      plan->numeric(operands_of(plan->type(), a, b, result->product->C), result);
    });
  });
}

/// For MatProductNumeric(), which then raises the result's state.
PetscErrorCode MatProductNumeric_SheafCounted(Mat result) {
  return guarded(__func__, [&] {
    const Mat_Product& product = *result->product;
    check(MatProductNumeric_Sheaf(product.A, product.B, result));
    excuse_next_state(result, static_cast<ProductPhases*>(product.data)->where());
  });
}

/// When MAT_REUSE_MATRIX brings a virtual transpose, PETSc folds it into the product's type a second time.
void check_type_is_kept(Mat result) {
  const Mat_Product& product = *result->product;
  if (!product.api_user) return;
  auto& first = attached<std::optional<MatProductType>>(as_object(result), "SheafProductType");
  if (!first) first = product.type;
  if (first == product.type) return;
  throw Error(Error::Cause::unsupported,
              "MAT_REUSE_MATRIX cannot take a virtual transpose; call MatProductNumeric() on the result instead");
}

}  // namespace

bool start_sparse_product(Mat result) {
  Mat_Product& product = *result->product;
  const Communicator& ranks = ranks_of(as_object(result));
  std::vector<Operand> operands;
  ranks.together([&] { operands = operands_of(product.type, product.A, product.B, product.C); });
  const bool is_parallel = derives_from(operands.front().matrix, MATMPIAIJ);
  const auto is_readable = [&](const Operand& operand) {
    Mat matrix = operand.matrix;
    return matrix->assembled &&
           (is_parallel ? derives_from(matrix, MATMPIAIJ) : derives_from(matrix, MATSEQAIJ, MATSEQMAIJ));
  };
  if (result->force_diagonals || !std::ranges::all_of(operands, is_readable)) return false;

  std::unique_ptr<ProductPhases> plan;
  ranks.together([&] {
    check_type_is_kept(result);
    check_splits(operands);
    set_sizes(result, operands.front().rows(), operands.back().columns());
    set_result_type(result, is_parallel ? MATMPIAIJSHEAF : MATSEQAIJSHEAF);
    Offset entries = 0;
    for (const Operand& operand : operands) entries += entries_of(rows_of(operand));
    plan = std::make_unique<ProductPhases>(result, device_for(entries));
    plan->symbolic(operands, result);
  });
  keep_with_product(product, plan.release());
  set_numeric_phase<MatProductNumeric_Sheaf>(result);
  result->ops->productnumeric = MatProductNumeric_SheafCounted;
  return true;
}

}  // namespace sheaf::plugin
