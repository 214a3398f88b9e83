// Gives lines to a GPU's teams, and keeps their factors.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/backend/array.hpp"
#include "kernels/lines/team_lines.hpp"

namespace sheaf {
namespace {

/// The steps in an arm of the line that the average row is on, and how many such lines there are for each processor.
struct Load {
  double steps = 1;
  double crowding = 0;

  Load(const DeviceProperties& device, std::span<const TeamLine> lines) {
    double sum = 0;
    double squares = 0;
    for (const TeamLine& line : lines) {
      sum += line.before + 1;
      squares += std::pow(line.before + 1, 2);
    }
    if (lines.empty()) return;
    steps = squares / sum;
    crowding = sum / steps / device.processors;
  }

  /// Lines share a team's walkers only once each of a processor's schedulers has a team. More than four would make
  /// the chunks too short to read memory well.
  int together(int most) const { return std::clamp(static_cast<int>(crowding / 3.5), 1, std::min(most, 4)); }
  /// For teams of which a processor holds only three.
  int in_one_wave(int most) const {
    return std::clamp(static_cast<int>(std::ceil(crowding / 3)), 1, std::min(most, 4));
  }
};

LineSharing share_for_solve(const DeviceProperties& device, int size, std::span<const TeamLine> lines) {
  const Load load(device, lines);
  const int in_group = device.lanes / size;
  const int many = in_group / 2;
  const int few = load.together(size <= 4 ? many : std::min(many, 2));
  // Groups of carriers. Small blocks need more to keep memory busy, as do the teams of a device with room to spare.
  const int carriers = size == 1 || (size <= 5 && load.crowding < 2.5) ? 11 : 7;
  const int cells = std::max(2 * many, static_cast<int>(std::min<double>(carriers * in_group, 2 * few * load.steps)));
  const auto is_long = [&](const TeamLine& line) { return many * (line.before + 1) > cells; };
  return {cells, divide_up(static_cast<Index>(std::ranges::count_if(lines, is_long)), few), few, many};
}

LineSharing share_for_factor(const DeviceProperties& device, int size, std::span<const TeamLine> lines) {
  const Load load(device, lines);
  const int most = std::max(1, device.lanes / (2 * factor_lanes(size, device.lanes)));
  const int together = load.steps < 8                ? most
                       : size <= largest_whole_block ? load.in_one_wave(most)
                                                     : load.together(most);
  const int carriers = size == 1 ? 7 : size <= largest_whole_block ? 3 : size == 6 || size > 10 ? 1 : 2;
  const int cells = carriers * (device.lanes / size);
  return {std::max(2 * together, static_cast<int>(std::min<double>(cells, 2 * together * load.steps))), 0, together,
          together};
}

class TeamFactors final : public LineFactors {
 public:
  TeamFactors(Device& device, int size, Segments segments, LineOrder order)
      : device_(device.shared_from_this()),
        size_(size),
        growth_limit_(growth_limit(order)),
        segments_(std::move(segments)) {
    for (Index segment = 0; segment < segments_.count(); ++segment) {
      const Index after = order == LineOrder::fastest && is_tuned() ? (segments_.length(segment) - 1) / 2 : 0;
      const Index before = segments_.length(segment) - 1 - after;
      host_lines_.push_back({segments_.starts[segment] + before, before, after, segment});
    }
    for (Index group = 0; group < segments_.groups(); ++group) {
      const std::span own(host_lines_.data() + segments_.group_starts[group],
                          host_lines_.data() + segments_.group_starts[group + 1]);
      // The longest lines start first, and lines of like length share a team.
      std::ranges::stable_sort(own, std::greater{}, &TeamLine::before);
      if (is_tuned()) solve_sharing_.push_back(share_for_solve(device.properties(), size, own));
    }
    if (is_tuned()) factor_sharing_ = share_for_factor(device.properties(), size, host_lines_);
    const std::size_t rows = segments_.rows.size();
    lines_ = {device, "sheaf::lines::teams", std::span<const TeamLine>(host_lines_)};
    rows_ = {device, "sheaf::lines::rows", std::span<const Index>(segments_.rows)};
    for (Array<Scalar>& band : bands_) band = {device, "sheaf::lines::factors", rows * size * size};
    work_ = {device, "sheaf::lines::work", rows * size};
    faults_ = {device, "sheaf::lines::faults", 2 * rows};
    any_fault_ = {device, "sheaf::lines::any_fault", 1, Memory::pinned};
    clear_faults();
  }

  std::vector<SegmentFault> factor(const LineSource& source) override {
    const TeamLines all = view(0, segments_.count());
    if (is_tuned()) {
      factor_in_pipeline(*device_, all, factor_sharing_, source.arrays);
    } else {
      factor_with_crews(*device_, all, source.arrays);
    }
    device_->fence();
    return *any_fault_.data() != 0 ? take_faults() : std::vector<SegmentFault>{};
  }

  void solve(Index group, const LineUpdate& update) override {
    if (is_tuned()) return solve_in_pipeline(*device_, view(group), solve_sharing_[group], update);
    solve_with_crews(*device_, view(group), update);
  }

  void corners(Index group, Scalar* blocks) override {
    find_corners(*device_, view(group), segments_.group_starts[group], blocks);
  }

  std::vector<Index> visiting_order() const override { return segments_.rows; }
  std::size_t factor_bytes() const override { return bands_.size() * bands_[0].bytes(); }
  std::size_t device_bytes() const override {
    return factor_bytes() + lines_.bytes() + rows_.bytes() + work_.bytes() + faults_.bytes() + any_fault_.bytes();
  }

 private:
  bool is_tuned() const { return size_ <= largest_tuned_block; }

  TeamLines view(Index group) const { return view(segments_.group_starts[group], segments_.group_starts[group + 1]); }
  TeamLines view(Index first, Index end) const {
    return {size_,
            lines_.data() + first,
            end - first,
            rows_.data(),
            bands_[0].data(),
            bands_[1].data(),
            bands_[2].data(),
            work_.data(),
            faults_.data(),
            any_fault_.data(),
            growth_limit_};
  }

  void clear_faults() {
    faults_.upload(std::vector<BlockFault>(faults_.size()).data());
    *any_fault_.data() = 0;
  }

  /// A fault spoils the rows that follow it, up to the middle.
  std::vector<SegmentFault> take_faults() {
    const std::vector<BlockFault> faults = faults_.to_host();
    std::vector<SegmentFault> found;
    for (const TeamLine& line : host_lines_) {
      for (Index step = 0; step <= line.before + line.after; ++step) {
        const Index at = line.middle + (step < line.before ? step - line.before : line.before + line.after - step);
        const BlockFault fault = std::max(faults[2 * Offset{at}], faults[2 * Offset{at} + 1]);
        if (fault == BlockFault::none) continue;
        found.push_back({line.segment, segments_.rows[at], fault});
        break;
      }
    }
    std::ranges::sort(found, {}, &SegmentFault::segment);
    clear_faults();
    return found;
  }

  std::shared_ptr<Device> device_;
  int size_;
  Scalar growth_limit_;
  Segments segments_;
  std::vector<TeamLine> host_lines_;
  /// For each group.
  std::vector<LineSharing> solve_sharing_;
  LineSharing factor_sharing_;
  Array<TeamLine> lines_;
  Array<Index> rows_;
  std::array<Array<Scalar>, 3> bands_;
  Array<Scalar> work_;
  Array<BlockFault> faults_;
  Array<int> any_fault_;
};

}  // namespace

std::unique_ptr<LineFactors> make_line_factors(Gpu /*tag*/, Device& device, int block_size, Segments segments,
                                               LineOrder order) {
  return std::make_unique<TeamFactors>(device, block_size, std::move(segments), order);
}

Index part_length(Gpu /*tag*/, const Device& device, int block_size, std::span<const Index> lengths) {
  if (lengths.empty()) return 0;
  const Index longest = std::ranges::max(lengths);
  const Offset rows = std::reduce(lengths.begin(), lengths.end(), Offset{0});
  const int processors = device.properties().processors;
  // Times in nanoseconds. A split solve takes several launches, and reads the factors twice.
  const double for_each_row = (block_size > largest_tuned_block ? 165 : 10.5) * block_size;
  const double launches = 20e3;
  constexpr double bytes_for_processor = 16;
  const double reading =
      sizeof(Scalar) * (3.0 * block_size + 2) * block_size * double(rows) / (bytes_for_processor * processors);
  if (longest * for_each_row < launches + 2 * reading) return 0;
  return std::max(static_cast<Index>(std::sqrt(longest)),
                  static_cast<Index>(std::min<Offset>(rows / (8 * processors), longest / 8)));
}

}  // namespace sheaf
