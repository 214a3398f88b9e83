#include "kernels/sparse/sparse_matrix.hpp"

#include <algorithm>

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/graph/locality.hpp"

namespace sheaf {
namespace {

Index count_parts(const Device& device, const SliceLayout& layout) {
  const Offset slices = layout.view.slice_count;
  constexpr Offset slices_per_team = 8;
  constexpr Offset teams_per_processor = 8;
  constexpr Offset values_per_task = 32768;
  const Offset parts = device.is_gpu() ? std::min(divide_up(slices, slices_per_team),
                                                  device.properties().processors * teams_per_processor)
                                       : std::min(slices, 1 + layout.value_count / values_per_task);
  return static_cast<Index>(parts);
}

/// The caller's own array if kernels can read it, and otherwise a copy in `storage`.
const Index* for_kernels(Device& device, const Index* host, Offset count, Array<Index>& storage) {
  if (device.shares_host_memory()) return host;
  storage = {device, "sheaf::spmv::pattern", std::span(host, count)};
  return storage.data();
}

}  // namespace

void SparseMatrix::assign(const CsrView& matrix) {
  const std::uint64_t fingerprint = pattern_fingerprint(matrix);
  Array<Index> starts;
  const Index* row_starts =
      for_kernels(*device_, matrix.row_starts, matrix.rows == 0 ? 0 : Offset{matrix.rows} + 1, starts);
  if (fingerprint != fingerprint_) {
    check_columns(matrix);
    Array<Index> columns;
    plan({matrix.rows, matrix.columns, matrix.entries(), row_starts,
          for_kernels(*device_, matrix.column_indices, matrix.entries(), columns)},
         &matrix);
    columns = {};
    allocate_values();
    sizes_ = {matrix.rows, matrix.columns, matrix.entries()};
    fingerprint_ = fingerprint;
  }
  if (device_->shares_host_memory()) return pack({row_starts, 0, matrix.rows, 0, matrix.column_indices, matrix.values});
  upload_values(matrix, row_starts);
}

void SparseMatrix::assign(const DeviceCsrView& matrix, bool same_pattern, const Scales& scales) {
  if (matrix.entries > 0 && matrix.values == nullptr) reject("a matrix for products needs values");
  if (precision_ == Precision::complex && (scales.rows != nullptr || scales.columns != nullptr)) {
    reject("a complex matrix for products takes no scales");
  }
  const std::array sizes{matrix.rows, matrix.columns, matrix.entries};
  if (same_pattern && sizes_ && sizes != sizes_) reject("a matrix that was to keep its pattern has other sizes");
  if (!same_pattern || !sizes_) {
    plan(matrix, nullptr);
    allocate_values();
    sizes_ = sizes;
  }
  pack({matrix.row_starts, 0, matrix.rows, 0, matrix.column_indices, matrix.values}, scales);
}

void SparseMatrix::plan(const DeviceCsrView& pattern, const CsrView* host) {
  Device& device = *device_;
  // A GPU finds the parts of a complex x by 32-bit indices.
  narrow(Offset{pattern.columns} * values_per_entry(precision_), "columns");
  sizes_.reset();
  fingerprint_.reset();
  view_ = {};
  storage_ = {};
  ++inspections_;
  const bool is_single = precision_ == Precision::single;
  SliceOptions options{use_ == Use::accumulate, is_single ? max_single_block_size : max_block_size};
  if (precision_ == Precision::complex) options.largest_block = 1;
  SliceLayout& layout = storage_.layout;
  const auto lay_out = [&](const DeviceCsrView& given) {
    layout = on_backend(device, [&](auto tag) { return inspect(tag, device, given, options); });
  };
  lay_out(pattern);

  // A better order is sought on the host, and only where most columns lie too far apart for short indices.
  const bool is_scattered = 2 * Offset(layout.indices.size()) > layout.value_count && layout.view.block_size == 1;
  if (is_single || !is_scattered || !may_gain_locality(pattern.columns, pattern.entries)) return;
  // A GPU takes thousands of products to repay that, and matrices that are made there seldom last so long.
  if (host == nullptr && device.is_gpu()) return;
  DeviceCsrView given = pattern;
  given.values = nullptr;
  const Csr copy = host == nullptr ? to_host(device, given) : Csr{};
  const CsrView seen = host == nullptr ? CsrView(copy) : *host;
  const LocalityOrder order = order_for_locality(seen);
  if (order.columns.empty()) return;
  layout = {};
  const std::vector<Index> renumbered = renumber_columns(seen, order.columns);
  Array<Index> columns;
  const Array<Index> rows(device, "sheaf::spmv::row_order", order.rows);
  given.columns = static_cast<Index>(order.columns.size());
  given.column_indices = for_kernels(device, renumbered.data(), pattern.entries, columns);
  options.is_renumbered = true;
  options.row_order = rows.data();
  lay_out(given);
  storage_.column_order = {device, "sheaf::spmv::column_order", order.columns};
  storage_.ordered_x = {device, "sheaf::spmv::ordered_x", order.columns.size() * values_per_entry(precision_)};
}

void SparseMatrix::allocate_values() {
  Device& device = *device_;
  const SliceLayout& layout = storage_.layout;
  const std::size_t width = values_per_entry(precision_);
  if (precision_ == Precision::single) {
    storage_.single_values = {device, "sheaf::spmv::values", std::size_t(layout.value_count)};
  } else {
    storage_.values = {device, "sheaf::spmv::values", layout.value_count * width};
  }
  storage_.piece_sums = {device, "sheaf::spmv::piece_sums", layout.view.piece_count * width};
  storage_.arrivals = {device, "sheaf::spmv::arrivals", std::vector<Index>(layout.view.split_rows)};
  view_ = {layout.view,
           {storage_.values.data(), storage_.single_values.data()},
           storage_.piece_sums.data(),
           storage_.arrivals.data(),
           count_parts(device, layout),
           storage_.column_order.data(),
           static_cast<Index>(storage_.column_order.size()),
           storage_.ordered_x.data(),
           use_ == Use::accumulate,
           precision_ == Precision::complex};
}

void SparseMatrix::pack(const SourceRows& rows, const Scales& scales) {
  if (storage_.layout.value_count == 0) return;
  on_backend(*device_, [&](auto tag) {
    view_.is_complex ? pack_complex_slices(tag, *device_, view_, rows, view_.values.full)
                     : pack_slices(tag, *device_, view_, rows, scales, view_.values);
  });
}

/// Passes the rows through a buffer, a part at a time, so that the device never holds a second whole copy.
void SparseMatrix::upload_values(const CsrView& matrix, const Index* row_starts) {
  Device& device = *device_;
  const Offset part = std::max<Offset>(matrix.entries() / 8, 16 * slice_concurrency(device) + 4096);
  const int block = view_.block_size;
  const std::size_t width = values_per_entry(precision_);
  // Columns place the entries of blocks and diagonals; other entries go by position.
  const bool needs_columns = block > 1 || storage_.layout.table.size() > 0;
  Array<Index> columns;
  Array<Scalar> values;
  for (Index first = 0, end = 0; first < matrix.rows; first = end) {
    const Index* starts = matrix.row_starts;
    end = static_cast<Index>(std::lower_bound(starts + first, starts + matrix.rows, starts[first] + part) - starts);
    end = round_up(end, block);
    const std::size_t count = starts[end] - starts[first];
    if (values.size() < count * width) {
      const std::size_t room = end < matrix.rows ? count + count / 16 : count;
      values = {device, "sheaf::spmv::arriving_values", room * width};
      columns = {device, "sheaf::spmv::arriving_columns", needs_columns ? room : 0};
    }
    if (needs_columns) device.copy(columns.data(), matrix.column_indices + starts[first], count * sizeof(Index));
    device.copy(values.data(), matrix.values + starts[first] * width, count * width * sizeof(Scalar));
    pack({row_starts, first, end, starts[first], columns.data(), values.data()});
  }
  device.fence();
}

void SparseMatrix::multiply(const Product& product) const {
  if (!sizes_) reject("a product needs a matrix that has been assigned");
  if (view_.slice_count == 0) return;
  if (product.x == product.y) reject("a product cannot overwrite its own input");
  if (use_ == Use::accumulate &&
      (product.addend != product.y || product.addend_weight != 1 || product.second != nullptr)) {
    reject("this matrix was laid out only for y += A x");
  }
  on_backend(*device_, [&](auto backend) { multiply_slices(backend, *device_, view_, product); });
}

std::size_t SparseMatrix::device_bytes() const {
  return storage_.layout.device_bytes() + storage_.values.bytes() + storage_.single_values.bytes() +
         storage_.piece_sums.bytes() + storage_.arrivals.bytes() + storage_.column_order.bytes() +
         storage_.ordered_x.bytes();
}

}  // namespace sheaf
