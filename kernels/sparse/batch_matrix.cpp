#include "kernels/sparse/batch_matrix.hpp"

#include "kernels/backend/dispatch.hpp"
#include "kernels/backend/error.hpp"

namespace sheaf {
namespace {

std::shared_ptr<const std::vector<BatchGroup>> checked(std::vector<BatchGroup> groups) {
  check_groups(groups);
  std::erase_if(groups, [](const BatchGroup& group) { return group.count == 0; });
  return std::make_shared<const std::vector<BatchGroup>>(std::move(groups));
}

/// A band also gets the diagonals that are only half in its blocks.
BatchGroup real_form_of(const BatchGroup& group) {
  BatchGroup real{group.form, group.count, narrow(Offset{2} * group.rows, "real rows of a complex member")};
  if (group.form == BatchGroup::Form::band) {
    real.lower = 2 * std::min(group.lower, group.rows - 1) + 1;
    real.upper = 2 * std::min(group.upper, group.rows - 1) + 1;
  }
  if (group.form != BatchGroup::Form::csr) return real;
  real.row_starts = {0};
  for (Index row = 0; row < real.rows; ++row) {
    for (Index k = group.row_starts[row / 2]; k < group.row_starts[row / 2 + 1]; ++k) {
      real.columns.insert(real.columns.end(), {2 * group.columns[k], 2 * group.columns[k] + 1});
    }
    real.row_starts.push_back(narrow(real.columns.size(), "real values of a complex member"));
  }
  return real;
}

}  // namespace

BatchPattern::BatchPattern(Device& device, std::span<const BatchGroup> groups, bool transposed,
                           const std::vector<bool>& chosen, bool is_complex)
    : device_(device.shared_from_this()), parts_(is_complex ? 2 : 1) {
  const Index width = on_backend(device, [](auto backend) { return strip_rows(backend); });
  const std::vector<Index> same = first_of_same_shape(groups);
  std::vector<Offset> table_of(groups.size(), -1);
  std::vector<Index> tables;
  std::vector<Index> scratch;
  std::vector<Index> sources;
  std::vector<PlacedGroup> placed;
  std::vector<Offset> strips{0};
  Offset first_value = 0;
  for (Index index = 0; index < std::ssize(groups); ++index) {
    const BatchGroup& group = groups[index];
    const Offset values = std::exchange(first_value, first_value + group.count * group.values_per_member());
    if (!chosen.empty() && !chosen[index]) continue;
    MemberShape shape{.rows = group.rows};
    if (group.form != BatchGroup::Form::csr) {
      shape = transposed ? transposed_shape_of(group, scratch) : shape_of(group);
    } else if (Offset& table = table_of[same[index]]; table < 0) {
      table = std::ssize(tables);
      if (transposed) {
        transposed_shape_of(group, scratch);
      } else {
        scratch = group.row_starts;
        scratch.insert(scratch.end(), group.columns.begin(), group.columns.end());
      }
      tables.insert(tables.end(), scratch.begin(), scratch.end());
    }
    sources.push_back(same[index]);
    placed.push_back({shape, values, rows_, static_cast<Index>(group.values_per_member())});
    strips.push_back(strips.back() + Offset{group.count} * divide_up(group.rows, width));
    rows_ += group.count * group.rows;
    values_ += first_value - values;
  }

  tables_ = {device, "sheaf::batch_matrix::tables", tables};
  for (std::size_t k = 0; k < placed.size(); ++k) {
    if (table_of[sources[k]] < 0) continue;
    MemberShape& shape = placed[k].shape;
    shape.starts = tables_.data() + table_of[sources[k]];
    shape.columns = shape.starts + shape.rows + 1;
    if (transposed) shape.places = shape.columns + placed[k].values_per_member;
  }
  groups_ = {device, "sheaf::batch_matrix::groups", placed};
  strips_ = {device, "sheaf::batch_matrix::strips", strips};
}

void BatchPattern::multiply(const Scalar* values, const Product& product) const {
  on_backend(*device_, [&](auto backend) { multiply_batch(backend, *device_, view(), values, product); });
}

void BatchPattern::visit_rows(const RowOperands& operands) const {
  on_backend(*device_, [&](auto backend) { visit_batch_rows(backend, *device_, view(), operands); });
}

void BatchPattern::write_real_form(const Scalar* values, const BatchPattern& real, Scalar* into) const {
  visit_rows({.task = RowTask::take_real_form, .values = values, .result = into, .real_groups = real.groups_.data()});
}

BatchMatrix::BatchMatrix(Device& device, std::vector<BatchGroup> groups, Scalar* values, bool is_complex)
    : BatchMatrix(device.shared_from_this(), checked(std::move(groups)), values, is_complex) {}

BatchMatrix::BatchMatrix(std::shared_ptr<Device> device, std::shared_ptr<const std::vector<BatchGroup>> groups,
                         Scalar* values, bool is_complex)
    : device_(std::move(device)),
      groups_(std::move(groups)),
      vectors_(make_vector_kernels(*device_)),
      complex_vectors_(is_complex ? make_complex_vector_kernels(*device_) : nullptr),
      values_(values) {
  for (const BatchGroup& group : *groups_) {
    const Start start = starts_.back();
    starts_.push_back({start.member + group.count, start.row + group.count * group.rows,
                       start.value + group.count * group.values_per_member()});
  }
  if (values != nullptr) return;
  // No memory is this large, and the count of bytes must not wrap round.
  constexpr Offset too_many = Offset{1} << 59;
  owned_ = {*device_, "sheaf::batch_matrix::values",
            std::size_t(std::min(value_count(), too_many)) * (is_complex ? 2 : 1)};
  values_ = owned_.data();
  combine(0);
}

BatchMatrix BatchMatrix::zeros_like() const { return {device_, groups_, nullptr, is_complex()}; }

BatchValues BatchMatrix::real_form() {
  if (!is_complex()) return values();
  if (!real_form_) {
    std::vector<BatchGroup> real(groups_->size());
    std::ranges::transform(*groups_, real.begin(), real_form_of);
    real_form_ = std::make_unique<BatchMatrix>(*device_, std::move(real));
  }
  pattern(false).write_real_form(values_, real_form_->pattern(false), real_form_->data());
  return real_form_->values();
}

const BatchPattern& BatchMatrix::pattern(bool transposed) {
  std::optional<BatchPattern>& kept = patterns_[transposed ? 1 : 0];
  if (!kept) kept.emplace(*device_, *groups_, transposed, std::vector<bool>(), is_complex());
  return *kept;
}

void BatchMatrix::combine(ComplexScalar own, ComplexScalar coefficient, const Scalar* others) {
  constexpr Offset piece = Offset{1} << 30;
  const Offset parts = value_count() * (is_complex() ? 2 : 1);
  for (Offset first = 0; first < parts; first += piece) {
    const auto size = static_cast<Index>(std::min(piece, parts - first));
    Scalar* result = values_ + first;
    const Scalar* other = others != nullptr ? others + first : nullptr;
    if (is_complex() && (own.im != 0 || coefficient.im != 0)) {
      auto* numbers = reinterpret_cast<ComplexScalar*>(result);
      const std::array<ComplexTerm, 2> terms{
          {{own, numbers}, {coefficient, reinterpret_cast<const ComplexScalar*>(other)}}};
      complex_vectors_->combine(size / 2, numbers, terms, 0);
    } else {
      vectors_->combine(size, result, std::array<Term, 2>{{{own.re, result}, {coefficient.re, other}}});
    }
  }
}

void BatchMatrix::check_diagonal() const {
  for (std::size_t index = 0; index < groups_->size(); ++index) {
    const MemberShape shape = shape_of((*groups_)[index]);
    for (Index i = 0; shape.starts != nullptr && i < shape.rows; ++i) {
      if (shape.row(i).place_of(i) >= 0) continue;
      throw Error(Error::Cause::bad_input, "the pattern of member " + std::to_string(starts_[index].member) +
                                               " has no diagonal entry in its row " + std::to_string(i));
    }
  }
}

void BatchMatrix::shift(ComplexScalar amount) {
  check_diagonal();
  pattern(false).visit_rows({RowTask::shift_diagonal, values_, values_, amount});
}

BatchMatrix::Row BatchMatrix::row(Index index) const {
  const auto start = std::ranges::upper_bound(starts_, index, {}, &Start::row) - 1;
  const BatchGroup& group = (*groups_)[start - starts_.begin()];
  const Index member = (index - start->row) / group.rows;
  const Index first_row = start->row + member * group.rows;
  return {start->member + member, first_row, start->value + member * group.values_per_member(),
          shape_of(group).row(index - first_row)};
}

std::size_t BatchMatrix::device_bytes() const {
  std::size_t bytes = owned_.bytes() + (real_form_ ? real_form_->device_bytes() : 0);
  for (const auto& kept : patterns_) bytes += kept ? kept->device_bytes() : 0;
  return bytes;
}

}  // namespace sheaf
