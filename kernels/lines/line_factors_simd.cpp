// LineFactors on a CPU: sorts segments into packs, and shares the packs among the host's threads.
#include <numeric>

#include "kernels/backend/array.hpp"
#include "kernels/backend/host_threads.hpp"
#include "kernels/lines/simd_bundle.hpp"

namespace sheaf {
namespace simd_lines {
namespace {

/// Factors larger than this would leave the caches before a solve could use them.
constexpr std::size_t cached_bytes = 16 << 20;
/// A task of fewer scalars of factors does not pay for waking a thread.
constexpr Offset least_task = 16384;

/// Whether lines that would fill this share of a pack are quicker one by one, with SIMD along their blocks' columns.
bool prefers_lone(int size, double filled) {
  return size > 64 || (size > largest_fixed_block && filled <= 0.5) || (size >= 7 && filled <= 0.3);
}

/// Aligning both ends of a full pack costs less than the two blocks that each of its lines lacks.
Offset alignment_of(const LinePack& pack) { return pack.lines == pack_lanes ? pack_lanes : 1; }

/// Scalars that start at a cache line.
class AlignedScalars {
 public:
  AlignedScalars() = default;
  AlignedScalars(Device& device, const char* label, Offset count) : array_(device, label, count + cache_line_scalars) {}

  Scalar* data() const {
    const std::uintptr_t place = std::bit_cast<std::uintptr_t>(array_.data()) / sizeof(Scalar);
    return array_.data() + (round_up<std::uintptr_t>(place, cache_line_scalars) - place);
  }
  std::size_t bytes() const { return array_.bytes(); }

 private:
  Array<Scalar> array_;
};

class SimdLineFactors final : public LineFactors {
 public:
  SimdLineFactors(Device& device, int size, Segments segments, LineOrder order)
      : size_(size), growth_limit_(growth_limit(order)), segments_(std::move(segments)) {
    std::vector<std::size_t> group_packs{0};
    for (Index group = 0; group < segments_.groups(); ++group) {
      add_packs(group);
      group_packs.push_back(packs_.size());
    }
    Offset work = 0;
    for (Index group = 0; group < segments_.groups(); ++group) {
      work = std::max(work, add_tasks({packs_.data() + group_packs[group], packs_.data() + group_packs[group + 1]}));
      group_tasks_.push_back(tasks_.size());
    }
    Index longest = 0;
    for (const Bundle& bundle : bundles_) longest = std::max(longest, bundle.length());
    buffer_places_ = buffer_places(longest);
    work_ = AlignedScalars(device, "sheaf::lines::work", work);
    place_factors(device);
  }

  std::vector<SegmentFault> factor(const LineSource& source) override {
    std::vector<SegmentFault> faults(segments_.count());
    const Factoring factoring{size_, source, growth_limit_, factor_bytes() > cached_bytes, faults.data()};
    for (Index group = 0; group < segments_.groups(); ++group) {
      for_each_pack("sheaf::lines::factor", group,
                    [&](const LinePack& pack, Scalar* work) { factor_pack(pack, factoring, work); });
    }
    std::erase_if(faults, [](const SegmentFault& entry) { return entry.fault == BlockFault::none; });
    return faults;
  }

  void solve(Index group, const LineUpdate& update) override {
    for_each_bundle("sheaf::lines::solve", group,
                    [&](const Bundle& bundle, Scalar* work) { bundle.update(update, buffer_places_, work); });
  }

  void corners(Index group, Scalar* blocks) override {
    for_each_pack("sheaf::lines::corners", group, [&](const LinePack& pack, Scalar* work) {
      find_corners(pack, size_, segments_.group_starts[group], blocks, work);
    });
  }

  std::vector<Index> visiting_order() const override {
    std::vector<Index> order;
    order.reserve(segments_.rows.size());
    for (const Bundle& bundle : bundles_) bundle.add_rows_as_visited(order);
    return order;
  }

  std::size_t factor_bytes() const override { return factor_scalars_ * sizeof(Scalar); }
  std::size_t device_bytes() const override {
    return factors_.bytes() + work_.bytes() + (segments_.rows.size() + buffer_places_.size()) * sizeof(Index) +
           packs_.size() * sizeof(LinePack) + bundles_.size() * sizeof(Bundle);
  }

 private:
  /// Consecutive bundles of one group, and where their work space starts.
  struct Task {
    std::size_t first;
    std::size_t end;
    Offset work;
  };

  Offset scalars_of(const LinePack& pack) const { return pack.slots * size_ * size_; }

  /// Lines of one length stay in their order, since neighbours tend to share cache lines.
  void add_packs(Index group) {
    std::vector<Index> sorted(segments_.group_starts[group + 1] - segments_.group_starts[group]);
    std::iota(sorted.begin(), sorted.end(), segments_.group_starts[group]);
    std::ranges::stable_sort(sorted, std::greater{}, [&](Index segment) { return segments_.length(segment); });
    for (std::span<const Index> rest = sorted; !rest.empty(); rest = rest.subspan(packs_.back().lines)) {
      LinePack& pack = packs_.emplace_back();
      const int most = static_cast<int>(std::min<std::size_t>(pack_lanes, rest.size()));
      double rows = 0;
      for (const Index segment : rest.first(most)) rows += segments_.length(segment);
      pack.lines = prefers_lone(size_, rows / pack_lanes / segments_.length(rest[0])) ? 1 : most;
      for (int lane = 0; lane < pack.lines; ++lane) {
        pack.segments[lane] = rest[lane];
        pack.lengths[lane] = segments_.length(rest[lane]);
        pack.rows[lane] = &segments_.rows[segments_.starts[rest[lane]]];
        pack.slots += Offset{3} * pack.lengths[lane] - 2;
      }
      pack.slots = round_up(pack.slots, alignment_of(pack));
    }
  }

  /// Shares out a group's packs, and returns the work space that they need.
  Offset add_tasks(std::span<const LinePack> packs) {
    Offset total = 0;
    for (const LinePack& pack : packs) total += scalars_of(pack);
    const Offset threads = host_thread_count();
    const Offset share = std::max(least_task, threads == 1 ? total : total / (4 * threads));
    Offset work = 0;
    while (!packs.empty()) {
      Task task{bundles_.size(), bundles_.size(), work};
      std::size_t count = 0;
      for (Offset taken = 0; count < packs.size() && taken < share; ++count) taken += scalars_of(packs[count]);
      for (std::span rest = packs.first(count); !rest.empty(); ++task.end) {
        const Bundle& bundle = bundles_.emplace_back(rest, size_);
        work = std::max(work, task.work + bundle.work_scalars());
        rest = rest.subspan(bundle.packs().size());
      }
      packs = packs.subspan(count);
      work = round_up<Offset>(work, cache_line_scalars);
      tasks_.push_back(task);
    }
    return work;
  }

  void place_factors(Device& device) {
    std::vector<Offset> starts;
    for (const LinePack& pack : packs_) {
      starts.push_back(round_up(factor_scalars_, alignment_of(pack)));
      factor_scalars_ = starts.back() + scalars_of(pack);
    }
    factors_ = AlignedScalars(device, "sheaf::lines::factors", factor_scalars_ + pack_lanes);
    std::fill_n(factors_.data() + factor_scalars_, pack_lanes, 0);
    for (std::size_t k = 0; k < packs_.size(); ++k) packs_[k].factors = factors_.data() + starts[k];
  }

  template <class Body>
  void for_each_bundle(const char* label, Index group, const Body& body) {
    const Task* tasks = tasks_.data() + group_tasks_[group];
    const auto count = static_cast<Offset>(group_tasks_[group + 1] - group_tasks_[group]);
    for_each_range(label, count, 1, [&](Offset index, Offset /*end*/) {
      const Task& task = tasks[index];
      for (std::size_t k = task.first; k < task.end; ++k) body(bundles_[k], work_.data() + task.work);
    });
  }

  template <class Body>
  void for_each_pack(const char* label, Index group, const Body& body) {
    for_each_bundle(label, group, [&](const Bundle& bundle, Scalar* work) {
      for (const LinePack& pack : bundle.packs()) body(pack, work);
    });
  }

  int size_;
  Scalar growth_limit_;
  Segments segments_;
  std::vector<LinePack> packs_;
  std::vector<Bundle> bundles_;
  std::vector<Index> buffer_places_;
  std::vector<Task> tasks_;
  std::vector<std::size_t> group_tasks_{0};
  Offset factor_scalars_ = 0;
  AlignedScalars factors_;
  AlignedScalars work_;
};

}  // namespace
}  // namespace simd_lines

std::unique_ptr<LineFactors> make_line_factors(Cpu /*tag*/, Device& device, int block_size, Segments segments,
                                               LineOrder order) {
  return std::make_unique<simd_lines::SimdLineFactors>(device, block_size, std::move(segments), order);
}

/// A lone line has SIMD along its blocks' columns. In parts, which take two passes, it is at most a third quicker in
/// cache, and takes up to twice as long out of it.
Index part_length(Cpu /*tag*/, const Device& /*device*/, int /*block_size*/, std::span<const Index> /*lengths*/) {
  return 0;
}

}  // namespace sheaf
