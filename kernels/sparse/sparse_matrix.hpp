// One rank's sparse matrix on a device, laid out for products.
#pragma once

#include <optional>

#include "kernels/sparse/slice_product.hpp"

namespace sheaf {

/// In which a matrix's values are stored. Vectors and sums are always Scalars.
enum class Precision {
  full,
  single,
  /// Each entry has two values, its real and imaginary parts, and so has each row of a vector. It takes no Scales.
  complex,
};

constexpr int values_per_entry(Precision precision) { return precision == Precision::complex ? 2 : 1; }

/// A stored zero contributes nothing to a product, even where x is not finite.
class SparseMatrix {
 public:
  enum class Use {
    any_product,
    /// Only y += scale alpha A x, which then costs nothing for rows without entries.
    accumulate,
  };

  explicit SparseMatrix(Device& device, Use use = Use::any_product, Precision precision = Precision::full)
      : device_(device.shared_from_this()), use_(use), precision_(precision) {}
  SparseMatrix(Device& device, const CsrView& matrix) : SparseMatrix(device) { assign(matrix); }

  /// Copies `matrix`. The pattern is inspected only if it differs from the last one. Throws Error on a bad pattern.
  void assign(const CsrView& matrix);
  /// Queues a copy of `matrix`, scaled. `same_pattern` promises the last one's pattern; then nothing is inspected,
  /// allocated or waited for. In single precision the scaled values must be within that type's range.
  void assign(const DeviceCsrView& matrix, bool same_pattern = false, const Scales& scales = {});

  /// Queues the product; neither allocates nor waits.
  void multiply(const Product& product) const;
  void multiply(const Scalar* x, Scalar* y) const { multiply({.x = x, .y = y}); }

  /// How many pairs a product writes to Product::dots; 0 if this matrix cannot form them.
  Index dot_parts() const { return view_.split_rows == 0 && precision_ == Precision::full ? view_.parts : 0; }
  std::size_t device_bytes() const;
  const SliceLayout& layout() const { return storage_.layout; }
  /// Whether products copy x into an order that suits the cache.
  bool renumbers_columns() const { return view_.ordered_columns > 0; }
  int inspections() const { return inspections_; }

 private:
  struct Storage {
    SliceLayout layout;
    Array<Scalar> values;
    Array<float> single_values;
    Array<Scalar> piece_sums;
    Array<Index> arrivals;
    Array<Index> column_order;
    Array<Scalar> ordered_x;
  };
  /// `host` is the same pattern, if the caller has it in host memory.
  void plan(const DeviceCsrView& pattern, const CsrView* host);
  void allocate_values();
  void pack(const SourceRows& rows, const Scales& scales = {});
  void upload_values(const CsrView& matrix, const Index* row_starts);

  std::shared_ptr<Device> device_;
  Use use_;
  Precision precision_;
  /// The rows, columns and entries, once assigned.
  std::optional<std::array<Index, 3>> sizes_;
  /// Of a pattern that came from the host.
  std::optional<std::uint64_t> fingerprint_;
  int inspections_ = 0;
  Storage storage_;
  SlicedMatrix view_;
};

}  // namespace sheaf
