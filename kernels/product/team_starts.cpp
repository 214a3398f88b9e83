#include "kernels/product/team_starts.hpp"

#include "kernels/product/team_crew.hpp"

namespace sheaf::product {
namespace {

/// Each crew has a run of the lengths. A first launch sums all but the last, and a second writes the starts.
struct ScanRuns {
  static constexpr int rounds = 8;
  static constexpr int batch = rounds * gpu::lanes;
  const Index* lengths;
  Index count;
  Offset run;
  Offset runs;
  Offset* sums;
  Index* starts = nullptr;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, gpu::lanes);
    const Offset number = crew.number();
    if (number >= runs) return;
    Offset sum = 0;
    for (Offset i = crew.lane; starts != nullptr && i < number; i += gpu::lanes) sum += sums[i];
    auto start = static_cast<unsigned>(crew.sum(sum));
    for (Offset first = number * run; first < (number + 1) * run; first += batch) {
      unsigned own[rounds];
      SHEAF_UNROLL
      for (int i = 0; i < rounds; ++i) {
        const Offset item = first + i * gpu::lanes + crew.lane;
        own[i] = item < count ? lengths[item] : 0;
        sum += own[i];
      }
      if (starts == nullptr) continue;
      SHEAF_UNROLL
      for (int i = 0; i < rounds; ++i) {
        const Offset item = first + i * gpu::lanes + crew.lane;
        unsigned total = 0;
        const unsigned before = crew.scan(own[i], total);
        if (item <= count) starts[item] = static_cast<Index>(start + before);
        start += total;
      }
    }
    sum = crew.sum(sum);
    if (crew.lane == 0 && (starts == nullptr || number == runs - 1)) sums[number] = sum;
  }

  void launch(Device& device) const {
    gpu::launch_teams<256>(device, "sheaf::product::scan_runs", teams_for(device, runs, gpu::lanes, 0), *this);
  }
};

}  // namespace

QueuedStarts::QueuedStarts(const Workspace& workspace, const Index* lengths, Index count, Index* starts)
    : device_(workspace.device) {
  constexpr Offset most_runs = 2048;
  const Offset batches = count / ScanRuns::batch + 1;
  const Offset in_each = batches <= 4 ? batches : divide_up(batches, most_runs);
  const Offset runs = divide_up(batches, in_each);
  sums_ = workspace.array<Offset>("sheaf::product::run_sums", runs);
  ScanRuns{lengths, count, in_each * ScanRuns::batch, runs - 1, sums_.data()}.launch(device_);
  ScanRuns{lengths, count, in_each * ScanRuns::batch, runs, sums_.data(), starts}.launch(device_);
}

Offset QueuedStarts::total() const {
  Offset total = 0;
  device_.transfer(&total, sums_.data() + sums_.size() - 1, sizeof total);
  return total;
}

}  // namespace sheaf::product
