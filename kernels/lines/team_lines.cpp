// Gives lines to a GPU's teams, and keeps their factors.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/backend/array.hpp"
#include "kernels/lines/team_lines.hpp"

namespace sheaf {
namespace {

int knob(const char* name, int value) { return getenv(name) ? atoi(getenv(name)) : value; }

class TeamFactors final : public LineFactors {
 public:
  TeamFactors(Device& device, int size, Segments segments, LineOrder order)
      : device_(device.shared_from_this()), size_(size), segments_(std::move(segments)) {
    const bool has_two_arms = order == LineOrder::fastest && is_tuned();
    for (Index group = 0; group < segments_.groups(); ++group) groups_.push_back(form_teams(group, has_two_arms));
    const std::size_t rows = segments_.rows.size();
    lines_ = {device, "sheaf::lines::teams", std::span<const TeamLine>(places_)};
    rows_ = {device, "sheaf::lines::rows", std::span<const Index>(segments_.rows)};
    for (Array<Scalar>& band : bands_) band = {device, "sheaf::lines::factors", rows * size * size};
    work_ = {device, "sheaf::lines::work", rows * size};
    faults_ = {device, "sheaf::lines::faults", 2 * rows};
    any_fault_ = {device, "sheaf::lines::any_fault", 1, Memory::pinned};
    clear_faults();
  }

  std::vector<SegmentFault> factor(const LineSource& source) override {
    const TeamLines all = view(0, std::ssize(places_) / lines_in_team(size_));
    if (is_tuned()) {
      factor_in_pipeline(*device_, all, factor_cells_, source.arrays);
    } else {
      factor_with_crews(*device_, all, source.arrays);
    }
    device_->fence();
    return *any_fault_.data() != 0 ? take_faults() : std::vector<SegmentFault>{};
  }

  void solve(Index group, const LineUpdate& update) override {
    const Group& own = groups_[group];
    if (is_tuned()) return solve_in_pipeline(*device_, view(own.first_team, own.teams), own.solve_cells, update);
    solve_with_crews(*device_, view(own.first_team, own.teams), update);
  }

  void corners(Index group, Scalar* blocks) override {
    find_corners(*device_, view(groups_[group].first_team, groups_[group].teams), segments_.group_starts[group],
                 blocks);
  }

  std::vector<Index> visiting_order() const override { return segments_.rows; }
  std::size_t factor_bytes() const override { return bands_.size() * bands_[0].bytes(); }
  std::size_t device_bytes() const override {
    return factor_bytes() + lines_.bytes() + rows_.bytes() + work_.bytes() + faults_.bytes();
  }

 private:
  struct Group {
    Offset first_team;
    Offset teams = 0;
    int solve_cells = 0;
  };

  bool is_tuned() const { return size_ <= largest_tuned_block; }

  /// The longest lines start first, and lines of like length share a team.
  Group form_teams(Index group, bool has_two_arms) {
    const int most = lines_in_team(size_);
    Group formed{std::ssize(places_) / most};
    std::vector<Index> order(segments_.group_starts[group + 1] - segments_.group_starts[group]);
    if (order.empty()) return formed;
    std::iota(order.begin(), order.end(), segments_.group_starts[group]);
    std::ranges::stable_sort(order, std::greater{}, [&](Index segment) { return segments_.length(segment); });

    // The length of the line that the average row is on, and how many such lines there are for each processor.
    double rows = 0;
    double squares = 0;
    for (const Index segment : order) {
      rows += segments_.length(segment);
      squares += std::pow(segments_.length(segment), 2);
    }
    const double typical = squares / rows;
    const double crowding = rows / typical / device_->properties().processors;

    const DeviceProperties& properties = device_->properties();
    const int in_group = std::max(1, properties.lanes / size_);
    const int together = knob("LG", std::clamp(static_cast<int>(crowding / 4), 1, std::min(most, 4)));
    const int carriers = knob("LS", crowding / together < 4 ? 15 : 7);
    const int useful = together * static_cast<int>(typical + 2) * (has_two_arms ? 1 : 2);
    formed.solve_cells = std::max(2 * most, std::min(carriers * in_group, useful));
    factor_cells_ = std::max(factor_cells_, std::max(2 * most, knob("LF", size_ <= 8 ? 2 : 1) * in_group));

    for (std::size_t first = 0; first < order.size(); ++formed.teams) {
      const int fitting = formed.solve_cells / (segments_.length(order[first]) + 2);
      const auto count =
          static_cast<Index>(std::min<std::size_t>(std::min(most, std::max(together, fitting)), order.size() - first));
      for (Index k = 0; k < count; ++k) {
        const Index segment = order[first++];
        const Index after = has_two_arms ? (segments_.length(segment) - 1) / 2 : 0;
        const Index before = segments_.length(segment) - 1 - after;
        places_.push_back({segments_.starts[segment] + before, before, after, segment, count});
      }
      places_.resize(places_.size() + most - count);
    }
    return formed;
  }

  TeamLines view(Offset first_team, Offset teams) const {
    return {size_,
            lines_.data() + first_team * lines_in_team(size_),
            teams,
            rows_.data(),
            bands_[0].data(),
            bands_[1].data(),
            bands_[2].data(),
            work_.data(),
            faults_.data(),
            any_fault_.data()};
  }

  void clear_faults() {
    faults_.upload(std::vector<BlockFault>(faults_.size()).data());
    *any_fault_.data() = 0;
  }

  /// A fault spoils the rows that follow it, up to the middle.
  std::vector<SegmentFault> take_faults() {
    const std::vector<BlockFault> faults = faults_.to_host();
    std::vector<SegmentFault> found;
    for (const TeamLine& line : places_) {
      for (Index step = 0; line.segment >= 0 && step <= line.before + line.after; ++step) {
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
  Segments segments_;
  std::vector<TeamLine> places_;
  std::vector<Group> groups_;
  int factor_cells_ = 0;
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
  // A split solve reads the factors twice and takes several launches.
  const Index least = block_size > largest_tuned_block ? 128 : 768;
  if (longest < least || 2 * rows > Offset{longest} * device.properties().processors) return 0;
  return std::max<Index>(static_cast<Index>(std::sqrt(longest)),
                         static_cast<Index>(rows / (4 * device.properties().processors)));
}

}  // namespace sheaf
