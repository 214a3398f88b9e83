#include "solvers/lines/line_level.hpp"

#include <algorithm>

namespace sheaf {

using Direction = RangeExchange::Direction;

LineLevel::LineLevel(Device& device, Communicator ranks, SeparatorKernels& kernels, const ColouredLines& lines,
                     const CutRules& rules, bool gpu_aware_mpi, bool is_reduced)
    : device_(device),
      ranks_(std::move(ranks)),
      kernels_(kernels),
      size_(rules.block_size),
      growth_limit_(growth_limit(rules.order)) {
  LineCuts cuts = cut_lines(device, ranks_, lines, rules);
  first_block_row_ = cuts.first_block_row;
  split_lines_ = cuts.reduced.listed.count();
  ranks_.sum({&split_lines_, 1});
  origins_ = std::move(cuts.origins);
  slots_ = cuts.slots;
  // Only a GPU eliminates whole lines from both ends.
  is_as_listed_ = rules.order == LineOrder::listed || (!is_reduced && slots_ == 0 && !device.is_gpu());
  const LineOrder order = is_as_listed_ ? LineOrder::listed : LineOrder::fastest;
  ranks_.together([&] {
    if (is_reduced) {
      std::vector<Index> last_rows(cuts.segments.group_starts[lines.colour_count]);
      for (std::size_t k = 0; k < last_rows.size(); ++k)
        last_rows[k] = cuts.segments.rows[cuts.segments.starts[k + 1] - 1];
      last_rows_ = {device, "sheaf::lines::last_rows", last_rows};
    }
    allocate(cuts, gpu_aware_mpi);
    if (!cuts.separators.empty()) sides_ = {device, "sheaf::lines::sides", std::size_t(lines.block_rows) * size_};
    if (!cuts.parts.empty()) solutions_ = {device, "sheaf::lines::solutions", sides_.size()};
    if (cuts.segments.count() > 0) factors_ = make_line_factors(device, size_, std::move(cuts.segments), order);
    if (cuts.reduced.block_rows > 0)
      reduced_ = std::make_unique<LineLevel>(device, Communicator(), kernels, cuts.reduced, rules, false, true);
  });
}

void LineLevel::allocate(const LineCuts& cuts, bool gpu_aware_mpi) {
  parts_ = {device_, "sheaf::lines::parts", cuts.parts};
  separators_ = {device_, "sheaf::lines::separators", cuts.separators};
  split_rows_ = {device_, "sheaf::lines::split_rows", cuts.split_rows};
  couplings_ = {device_, "sheaf::lines::couplings", std::size_t{2} * cuts.joints * size_ * size_};
  if (const std::size_t flagged = separators_.size() + last_rows_.size(); flagged > 0) {
    flags_ = {device_, "sheaf::lines::flags", 1 + flagged, Memory::pinned};
    device_.fence();
    std::fill_n(flags_.data(), flags_.size(), 0);
  }
  for (const LineCuts::Colour& colour : cuts.colours) {
    const Index* group = &cuts.segments.group_starts[colours_.size()];
    const std::span<const Index> rows(split_rows_.data() + colour.split_rows.first, colour.split_rows.count);
    colours_.push_back({{group[0], group[1] - group[0]},
                        {colour.parts, colour.separators, rows},
                        {ranks_, colour.sent, colour.received}});
    staged_items_ = std::max(staged_items_, colours_.back().exchange.staged_items());
  }
  const bool is_staged = !device_.shares_host_memory() && !gpu_aware_mpi;
  reduced_vector_ = {device_, "sheaf::lines::reduced_vector", std::size_t(slots_) * size_,
                     staged_items_ > 0 && !is_staged ? Memory::exchange : Memory::device};
  if (is_staged) staging_ = {device_, "sheaf::lines::staging", std::size_t(staged_items_) * size_, Memory::pinned};
}

Array<Scalar> LineLevel::corner_room(std::size_t segments) const {
  return {device_, "sheaf::lines::corners", 4 * segments * size_ * size_};
}

void LineLevel::judge_whole_lines(const Scalar* given) {
  const Array<Scalar> corners = corner_room(last_rows_.size());
  for (Index colour = 0; colour < std::ssize(colours_); ++colour) {
    const ItemRange whole = colours_[colour].whole;
    if (whole.count > 0) factors_->corners(colour, corners.data() + Offset{4} * whole.first * size_ * size_);
  }
  kernels_.judge(size_, {last_rows_.data(), last_rows_.size()}, given, corners.data(),
                 {flags_.data(), flags_.data() + 1 + separators_.size()});
}

void LineLevel::form_reduced(const LineSource& source, const Scalar* given, const ReducedBlocks& reduced) {
  const Array<Scalar> corners = corner_room(parts_.size());
  const Array<Scalar> spare = corner_room(parts_.size());
  for (Index colour = 0; colour < std::ssize(colours_); ++colour) {
    const ItemRange parts = colours_[colour].split.parts;
    if (parts.count > 0)
      factors_->corners(part_group(colour), corners.data() + Offset{4} * parts.first * size_ * size_);
  }
  kernels_.form(view(), static_cast<Index>(parts_.size()), static_cast<Index>(separators_.size()), source, given,
                corners.data(), spare.data(), reduced, {flags_.data(), flags_.data() + 1});
}

void LineLevel::collect_flags(std::vector<RowFault>& faults) {
  device_.fence();
  const unsigned char* flag = flags_.data();
  if (flag == nullptr || *flag++ == 0) return;
  for (const Separator& separator : separators_.to_host()) {
    if (*flag++ != 0) faults.push_back({first_block_row_ + separator.row, BlockFault::unstable});
  }
  for (const Index row : last_rows_.to_host()) {
    if (*flag++ != 0) faults.push_back({first_block_row_ + row, BlockFault::singular});
  }
  std::fill_n(flags_.data(), flags_.size(), 0);
}

std::vector<RowFault> LineLevel::factor(const LineSource& source, const Scalar* given) {
  std::vector<RowFault> faults;
  const int entries = size_ * size_;
  const Offset band = Offset{slots_} * entries;
  Array<Scalar> room;
  ReducedBlocks reduced{};
  Scalar* staging = nullptr;
  ranks_.together([&] {
    if (factors_) {
      for (const SegmentFault& fault : factors_->factor(source))
        faults.push_back({first_block_row_ + fault.block_row, fault.fault});
    }
    if (last_rows_.size() > 0) judge_whole_lines(given);
    if (slots_ == 0) return;
    room = {device_, "sheaf::lines::reduced_blocks", std::size_t(3 * band + Offset{slots_} * given_width(size_))};
    reduced = {{room.data(), room.data() + band, room.data() + 2 * band}, room.data() + 3 * band};
    if (separators_.size() > 0) form_reduced(source, given, reduced);
    if (staged_items_ > 0 && !device_.shares_host_memory())
      staging = static_cast<Scalar*>(device_.staging(sizeof(Scalar) * staged_items_ * given_width(size_)));
  });
  if (split_lines_ == 0 && last_rows_.size() == 0) return faults;
  for (Colour& colour : colours_) {
    for (Scalar* blocks : reduced.bands)
      colour.exchange.move(device_, Direction::forward, {blocks, entries, staging}, [] {});
    colour.exchange.move(device_, Direction::forward, {reduced.given, given_width(size_), staging}, [] {});
  }
  ranks_.together([&] {
    // Others may use the device's staging area once its last copy has finished.
    if (staging != nullptr) device_.fence();
    if (reduced_) {
      const LineBlocks blocks{reduced.bands[0], reduced.bands[1], reduced.bands[2]};
      for (const RowFault& fault : reduced_->factor({blocks}, reduced.given))
        faults.push_back({origins_[fault.block_row], fault.fault});
    }
    if (flags_.size() > 0) collect_flags(faults);
  });
  return faults;
}

void LineLevel::update(Index colour, const LineUpdate& update) {
  auto& [whole, split, exchange] = colours_[colour];
  const bool transposed = update.transposed;
  if (split.separators.count > 0) {
    const Scalar* b = update.b;
    if (update.has_residual()) {
      kernels_.residual(size_, split.rows, update, sides_.data());
      b = sides_.data();
    }
    if (split.parts.count > 0)
      factors_->solve(part_group(colour), {.b = b, .x = solutions_.data(), .transposed = transposed});
    kernels_.reduce(view(), split, transposed, b, solutions_.data(), sides_.data(), reduced_vector_.data());
  }

  const auto solve_whole_lines = [&] {
    if (colours_[colour].whole.count > 0) factors_->solve(colour, update);
  };
  const RangeExchange::Items reduced{reduced_vector_.data(), size_, staging_.data()};
  exchange.move(device_, Direction::forward, reduced, std::cref(solve_whole_lines));
  if (reduced_) reduced_->update(colour, {.b = reduced.data, .x = reduced.data, .transposed = transposed});
  exchange.move(device_, Direction::back, reduced, [] {});

  if (split.separators.count > 0) kernels_.expand(view(), split, update, reduced.data, sides_.data());
  if (split.parts.count > 0) {
    factors_->solve(
        part_group(colour),
        {.b = sides_.data(), .x = update.x, .old = update.old, .omega = update.omega, .transposed = transposed});
  }
}

std::vector<Index> LineLevel::visiting_order() const {
  std::vector<Index> order = factors_ ? factors_->visiting_order() : std::vector<Index>();
  for (const Separator& separator : separators_.to_host()) order.push_back(separator.row);
  return order;
}

std::size_t LineLevel::factor_bytes() const {
  return (factors_ ? factors_->factor_bytes() : 0) + couplings_.bytes() + (reduced_ ? reduced_->factor_bytes() : 0);
}

std::size_t LineLevel::device_bytes() const {
  return (factors_ ? factors_->device_bytes() : 0) + (reduced_ ? reduced_->device_bytes() : 0) + parts_.bytes() +
         separators_.bytes() + split_rows_.bytes() + couplings_.bytes() + last_rows_.bytes() + flags_.bytes() +
         sides_.bytes() + solutions_.bytes() + reduced_vector_.bytes() + staging_.bytes();
}

}  // namespace sheaf
