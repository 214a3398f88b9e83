#include "solvers/real_form.hpp"

#include <algorithm>

#include "kernels/backend/host_threads.hpp"
#include "kernels/sparse/row_turn.hpp"

namespace sheaf {
namespace {

constexpr Offset rows_per_task = 4096;

RealFormRow row_of(const CsrView& matrix, Index row) {
  const MemberShape shape{.rows = matrix.rows, .starts = matrix.row_starts, .columns = matrix.column_indices};
  return {row, shape.row(row), matrix.values};
}

template <class Visit>
void for_each_row(Index rows, const Visit& visit) {
  for_each_range("sheaf::real_form::turn", rows, rows_per_task, [&](Offset begin, Offset end) {
    for (auto row = static_cast<Index>(begin); row < end; ++row) visit(row);
  });
}

CsrView turned(CsrView matrix, std::span<const Scalar> turns, std::vector<Scalar>& values) {
  values.resize(matrix.entries());
  for_each_row(matrix.rows, [&](Index row) {
    row_of(matrix, row).write({turns[row & ~1], turns[row | 1]}, values.data());
  });
  matrix.values = values.data();
  return matrix;
}

void fit(Array<Scalar>& array, Device& device, const char* label, std::size_t size) {
  if (array.size() != size) array = {device, label, size};
}

}  // namespace

TurnedRows::TurnedRows(Device& device)
    : device_(device.shared_from_this()), vectors_(make_complex_vector_kernels(device)) {}

void TurnedRows::clear() {
  turns_ = {};
  owned_ = {};
  remote_ = {};
  shape_ = {};
  pattern_.reset();
  batch_ = {};
}

RowBlockView TurnedRows::turn(const RowBlockView& block) {
  if (pattern_) clear();
  std::vector<Scalar> turns(block.owned.rows);
  for_each_row(block.owned.rows, [&](Index row) {
    const RealFormRow entries = row_of(block.owned, row);
    turns[row] = entries.part_of(entries.straightening());
  });
  bool changes = false;
  for (std::size_t row = 0; row < turns.size(); ++row) changes |= turns[row] != (row % 2 == 0 ? 1 : 0);
  if (!changes) {
    clear();
    return block;
  }
  fit(turns_, *device_, "sheaf::real_form::turns", turns.size());
  turns_.upload(turns.data());
  return {turned(block.owned, turns, owned_), turned(block.remote, turns, remote_), block.ghosts};
}

BatchValues TurnedRows::turn(const BatchValues& batch, bool transposed, bool turns) {
  if (shape_ != std::pair(batch.groups, transposed)) clear();
  if (!turns) turns_ = {};
  if (!turns && !transposed) return batch;
  if (!pattern_) pattern_.emplace(*device_, *batch.groups, transposed);
  shape_ = {batch.groups, transposed};
  std::size_t values = 0;
  for (const BatchGroup& group : *batch.groups) values += group.count * group.values_per_member();
  fit(batch_, *device_, "sheaf::real_form::batch", values);
  if (turns) fit(turns_, *device_, "sheaf::real_form::turns", pattern_->rows());
  pattern_->visit_rows({.task = transposed ? RowTask::conjugate_and_turn : RowTask::turn,
                        .values = batch.values,
                        .result = batch_.data(),
                        .turns = turns_.data()});
  return {batch.groups, batch_.data()};
}

void TurnedRows::apply(Pointwise operation, const Scalar* from, Scalar* to) const {
  vectors_->pointwise(operation, static_cast<Index>(turns_.size() / 2), reinterpret_cast<ComplexScalar*>(to),
                      reinterpret_cast<const ComplexScalar*>(from),
                      reinterpret_cast<const ComplexScalar*>(turns_.data()));
}

std::size_t TurnedRows::device_bytes() const {
  return turns_.bytes() + batch_.bytes() + (pattern_ ? pattern_->device_bytes() : 0);
}

Scalar* SpareColumns::reserve(Device& device, const Communicator& ranks, Index rows, int columns) {
  const auto grow = [&] {
    const std::size_t size = std::size_t(rows) * columns;
    if (values_.size() < size) values_ = {device, "sheaf::real_form::columns", size};
  };
  columns > columns_ ? ranks.together(grow) : grow();
  columns_ = std::max(columns_, columns);
  return values_.data();
}

RowBlockView with_halves_joined(RowBlockView block, Csr& storage) {
  const CsrView owned = block.owned;
  const auto is_empty = [&](Index row) {
    return owned.length(row) == 0 && (block.remote.rows == 0 || block.remote.length(row) == 0);
  };
  Index first = 0;
  while (first < owned.rows && !is_empty(first)) ++first;
  storage = {.columns = owned.columns, .column_indices = {}, .values = {}};
  if (first == owned.rows) return block;
  for (Index row = 0; row < owned.rows; ++row) {
    for (Index k = owned.row_starts[row]; k < owned.row_starts[row + 1]; ++k) {
      storage.add(owned.column_indices[k], owned.values[k]);
    }
    for (int half = 0; half < 2 && is_empty(row); ++half) storage.add((row & ~1) + half, 0);
    storage.end_row();
  }
  block.owned = storage;
  return block;
}

std::vector<Scalar> with_imaginary_multiples(std::span<const Scalar> vectors, Index rows) {
  std::vector<Scalar> basis;
  basis.reserve(2 * vectors.size());
  for (std::size_t first = 0; first < vectors.size(); first += rows) {
    const std::span<const Scalar> vector = vectors.subspan(first, rows);
    basis.insert(basis.end(), vector.begin(), vector.end());
    for (Index row = 0; row < rows; row += 2) basis.insert(basis.end(), {-vector[row + 1], vector[row]});
  }
  return basis;
}

}  // namespace sheaf
