// The numeric accumulators of a product on a CPU: rows times a factor, into rows whose pattern is known.
#pragma once

#include "kernels/product/cpu_places.hpp"
#include "kernels/product/cpu_words.hpp"
#include "kernels/product/engine.hpp"

namespace sheaf::product {

/// Consecutive rows of a matrix, whose starts count from `columns` and `values`.
template <class Value>
struct Rows {
  const Index* starts;
  const Index* columns;
  Value* values;
};

/// For factors of scalars. Each sum adds its products in the order of the left row's entries.
class ScalarSums {
 public:
  struct Shape {
    TableShape table;
    bool is_masked = false;
    /// Whether the right factor's rows are likely to miss the caches.
    bool fetches_ahead = false;
  };

  ScalarSums(Carver& carver, const Shape& shape);

  bool takes_octets() const { return !is_masked_ && !places_.is_hashed(); }
  /// `octets` are the right factor's, or empty.
  void multiply(Index count, Rows<const Scalar> left, const DeviceCsrView& right, const CompressedRows<Octet>& octets,
                Rows<Scalar> result);

 private:
  Places places_;
  /// Without a mask, all are 0 between rows.
  Scalar* sums_;
  bool is_masked_;
  bool fetches_ahead_;
};

/// For factors of blocks. A row of sums is held by scalar columns, each padded to a SIMD vector; so the right factor's
/// values are broadcast from where they lie, and one product's sums are ready to be the left row of the next.
class BlockSums {
 public:
  struct Shape {
    TableShape table;
    /// Of the sums' blocks.
    int height = 1;
    int width = 1;
    Index longest_row = 0;
  };

  BlockSums(Carver& carver, const Shape& shape);

  /// Starts a row of zeros. Products outside these columns, which must outlive the row, are left out.
  void start(std::span<const Index> columns);
  void add(const Blocks& left, Index row, const Blocks& right);
  void add(const BlockSums& left, const Blocks& right);
  /// Writes the scalar rows one after another.
  void write(Scalar* values) const;
  /// Ends the row.
  void finish();

 private:
  void add(std::span<const Index> rows, const Scalar* left, const Blocks& right);

  Places places_;
  /// For each place, its column's position in the row plus one, or 0.
  Index* slots_;
  int height_;
  int width_;
  int lanes_;
  Scalar* sums_;
  std::span<const Index> columns_;
};

}  // namespace sheaf::product
