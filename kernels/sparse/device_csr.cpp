#include "kernels/sparse/device_csr.hpp"

#include <algorithm>

#include "kernels/backend/dispatch.hpp"
#include "kernels/sparse/transpose_plan.hpp"

namespace sheaf {
namespace {

Csr sort_and_merge(const CsrView& matrix) {
  Csr tidy;
  tidy.columns = matrix.columns;
  std::vector<std::pair<Index, Index>> entries;
  for (Index row = 0; row < matrix.rows; ++row) {
    entries.clear();
    for (Index k = matrix.row_starts[row]; k < matrix.row_starts[row + 1]; ++k)
      entries.emplace_back(matrix.column_indices[k], k);
    std::ranges::sort(entries);
    for (Index last = -1; const auto& [column, k] : entries) {
      if (std::exchange(last, column) != column) tidy.add(column, 0);
      if (matrix.values != nullptr) tidy.values.back() += matrix.values[k];
    }
    tidy.end_row();
  }
  if (matrix.values == nullptr) tidy.values.clear();
  return tidy;
}

DeviceCsr upload(Device& device, const CsrView& matrix, bool has_values) {
  const std::size_t entries = matrix.entries();
  return {
      matrix.columns,
      {device, "sheaf::csr::starts", std::span(matrix.row_starts, matrix.rows == 0 ? 0 : std::size_t(matrix.rows) + 1)},
      {device, "sheaf::csr::columns", std::span(matrix.column_indices, entries)},
      {device, "sheaf::csr::values", std::span(matrix.values, has_values ? entries : 0)}};
}

}  // namespace

DeviceCsr::DeviceCsr(Device& device, const CsrView& matrix) {
  check_row_starts(matrix);
  if (device.shares_host_memory()) {
    view_ = {matrix.rows, matrix.columns, matrix.entries(), matrix.row_starts, matrix.column_indices, matrix.values};
  } else {
    *this = upload(device, matrix, matrix.values != nullptr);
  }
  if (on_backend(device, [&](auto tag) { return is_tidy(tag, device, view_); })) return;
  check_columns(matrix);
  *this = upload(device, sort_and_merge(matrix), matrix.values != nullptr);
  was_untidy_ = true;
}

void DeviceCsr::update_values(Device& device, const CsrView& matrix) {
  if (was_untidy_ || matrix.values == nullptr) {
    *this = {device, matrix};
  } else if (device.shares_host_memory()) {
    view_ = {matrix.rows, matrix.columns, matrix.entries(), matrix.row_starts, matrix.column_indices, matrix.values};
  } else {
    allocate_values(device);
    values_.upload(matrix.values);
  }
}

DeviceCsr::DeviceCsr(Index columns, Array<Index> row_starts, Array<Index> column_indices, Array<Scalar> values)
    : row_starts_(std::move(row_starts)),
      column_indices_(std::move(column_indices)),
      values_(std::move(values)),
      view_{std::max(0, static_cast<Index>(row_starts_.size()) - 1),
            columns,
            static_cast<Index>(column_indices_.size()),
            row_starts_.data(),
            column_indices_.data(),
            values_.data()} {}

Scalar* DeviceCsr::allocate_values(Device& device) {
  if (values_.size() == 0) values_ = {device, "sheaf::csr::values", std::size_t(view_.entries)};
  view_.values = values_.data();
  return values_.data();
}

TransposePlan::TransposePlan(Device& device, const DeviceCsrView& matrix)
    : device_(&device),
      transpose_(on_backend(device, [&](auto tag) { return transpose_pattern(tag, device, matrix, sources_); })) {}

const DeviceCsrView& TransposePlan::update(const Scalar* values) {
  if (sources_.size() > 0) gather(values, transpose_.allocate_values(*device_));
  return view();
}

void TransposePlan::gather(const Scalar* values, Scalar* into) const {
  if (sources_.size() == 0) return;
  on_backend(*device_, [&](auto tag) { gather_entries(tag, *device_, sources_, values, into); });
}

DeviceCsr TransposePlan::release() { return std::exchange(*this, {}).transpose_; }

DeviceCsr transpose(Device& device, const DeviceCsrView& matrix) {
  return on_backend(device, [&](auto tag) { return transpose(tag, device, matrix); });
}

Csr to_host(Device& device, const DeviceCsrView& matrix) {
  const auto download = [&]<class T>(std::vector<T>& to, const T* from, std::size_t count) {
    if (from == nullptr) return;
    to.resize(count);
    device.transfer(to.data(), from, count * sizeof(T));
  };
  Csr host;
  host.columns = matrix.columns;
  download(host.row_starts, matrix.row_starts, std::size_t(matrix.rows) + 1);
  download(host.column_indices, matrix.column_indices, matrix.entries);
  download(host.values, matrix.values, matrix.entries);
  return host;
}

}  // namespace sheaf
