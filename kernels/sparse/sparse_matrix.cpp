#include "kernels/sparse/sparse_matrix.hpp"

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/backend/packed_upload.hpp"

namespace sheaf {
namespace {

Index count_parts(const Device& device, const SliceLayout& layout) {
  const Offset slices = std::ssize(layout.slices);
  constexpr Offset slices_per_team = 8;
  constexpr Offset teams_per_processor = 8;
  constexpr Offset values_per_task = 32768;
  const Offset parts = device.is_gpu() ? std::min(divide_up(slices, slices_per_team),
                                                  device.properties().processors * teams_per_processor)
                                       : std::min(slices, 1 + layout.value_count / values_per_task);
  return static_cast<Index>(parts);
}

}  // namespace

void SparseMatrix::assign(const CsrView& matrix) {
  const std::uint64_t fingerprint = pattern_fingerprint(matrix);
  if (fingerprint != fingerprint_) {
    check_columns(matrix);
    fingerprint_.reset();
    plan(matrix);
    fingerprint_ = fingerprint;
  }
  upload_packed(
      *device_, "sheaf::spmv::pack", storage_.values.data(), std::ssize(layout_.slices),
      [&](Offset slice) { return layout_.value_start(slice); },
      [&](Offset slice, Scalar* values) { pack_slice(layout_, slice, matrix, values); });
}

void SparseMatrix::assign(const DeviceCsrView& matrix, bool /*same_pattern*/) { assign(to_host(*device_, matrix)); }

void SparseMatrix::plan(const CsrView& matrix) {
  Device& device = *device_;
  view_ = {};
  storage_ = {};
  auto [layout, indices] = inspect(matrix, slice_options(device, use_ == Use::accumulate));
  storage_.slices = {device, "sheaf::spmv::slices", layout.slices};
  storage_.lane_rows = {device, "sheaf::spmv::lane_rows", layout.lane_rows};
  storage_.table = {device, "sheaf::spmv::table", layout.table};
  storage_.indices = {device, "sheaf::spmv::indices", indices.indices};
  storage_.short_indices = {device, "sheaf::spmv::short_indices", indices.short_indices};
  storage_.values = {device, "sheaf::spmv::values", std::size_t(layout.value_count)};
  storage_.split_rows = {device, "sheaf::spmv::split_rows", layout.split_rows};
  storage_.piece_sums = {device, "sheaf::spmv::piece_sums", layout.piece_owners.size()};
  storage_.piece_owners = {device, "sheaf::spmv::piece_owners", layout.piece_owners};
  storage_.arrivals = {device, "sheaf::spmv::arrivals", std::vector<Index>(layout.split_rows.size())};
  storage_.column_order = {device, "sheaf::spmv::column_order", indices.column_order};
  storage_.ordered_x = {device, "sheaf::spmv::ordered_x", indices.column_order.size()};
  view_ = {storage_.slices.data(),
           static_cast<Index>(layout.slices.size()),
           layout.block_rows,
           layout.block_size,
           storage_.lane_rows.data(),
           storage_.table.data(),
           storage_.indices.data(),
           storage_.short_indices.data(),
           storage_.values.data(),
           storage_.split_rows.data(),
           static_cast<Index>(layout.split_rows.size()),
           static_cast<Index>(layout.piece_owners.size()),
           storage_.piece_owners.data(),
           storage_.piece_sums.data(),
           storage_.arrivals.data(),
           count_parts(device, layout),
           storage_.column_order.data(),
           static_cast<Index>(indices.column_order.size()),
           storage_.ordered_x.data()};
  layout_ = std::move(layout);
  ++inspections_;
}

void SparseMatrix::multiply(const Product& product) const {
  if (!fingerprint_) throw Error(Error::Cause::bad_input, "a product needs a matrix that has been assigned");
  if (view_.slice_count == 0) return;
  if (product.x == product.y) throw Error(Error::Cause::bad_input, "a product cannot overwrite its own input");
  if (use_ == Use::accumulate && product.addend != product.y) {
    throw Error(Error::Cause::bad_input, "this matrix was laid out only for y += A x");
  }
  on_backend(*device_, [&](auto backend) { multiply_slices(backend, *device_, view_, product); });
}

std::size_t SparseMatrix::device_bytes() const {
  return storage_.slices.bytes() + storage_.lane_rows.bytes() + storage_.table.bytes() + storage_.indices.bytes() +
         storage_.short_indices.bytes() + storage_.values.bytes() + storage_.split_rows.bytes() +
         storage_.piece_owners.bytes() + storage_.piece_sums.bytes() + storage_.arrivals.bytes() +
         storage_.column_order.bytes() + storage_.ordered_x.bytes();
}

}  // namespace sheaf
