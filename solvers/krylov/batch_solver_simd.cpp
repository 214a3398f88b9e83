// The batch solver in its wide-SIMD shape.
#include <mutex>

#include "kernels/backend/host_threads.hpp"
#include "solvers/krylov/batch_solver.hpp"
#include "solvers/krylov/methods.hpp"
#include "solvers/krylov/pack_solve.hpp"

namespace sheaf {
namespace {

/// Larger members gain more from the whole-device solver's vectorised rows and threads.
constexpr Index max_rows = 4096;
/// A pack of members with more entries than this would not stay in cache.
constexpr Index max_packed_entries = 32768;
/// Such a member would have one lane here. From this many rows, slices of them are faster.
constexpr Index least_wide_rows = 1024;
/// So many independent updates in a row hide the latency of each.
constexpr krylov::SweepShape sweeps{8};
constexpr Offset values_per_task = 65536;

class SimdBatchSolver final : public BatchSolver {
 public:
  SimdBatchSolver(Device& device, const Scheme& scheme, const Members& members, const FindPatterns& find)
      : BatchSolver(device, scheme, members, find(max_rows, max_rows * max_rows)), members_(members) {
    for (const PatternGroup& group : groups_) {
      if (!group.is_declared() && group.pattern.entries() > max_packed_entries &&
          group.pattern.rows() >= least_wide_rows)
        continue;
      // The last pack must be more than half full.
      const Index count = static_cast<Index>(group.members.size());
      const Index left_over = 2 * (count % pack_lanes) > pack_lanes ? 0 : count % pack_lanes;
      const Index packed = group.pattern.entries() <= max_packed_entries ? count - left_over : 0;
      add_packs(group, 0, packed, pack_lanes);
      add_packs(group, packed, count - packed, 1);
      taken_.insert(taken_.end(), group.members.begin(), group.members.end());
    }
    allocate();
  }

  void solve(const SolveTask& task) override {
    // Members that are given up go round again in new packs, and the slowest of those once more.
    constexpr int regroupings = 2;
    const bool is_sorted = task.columns.count == 1;
    solve_stored(task, is_sorted);
    if (is_sorted) solve_regrouped(task, sorted_, true);
    for (int left = regroupings - 1; left >= 0; --left) {
      std::vector<System> systems = std::exchange(given_up_, {});
      std::ranges::sort(systems);
      solve_regrouped(task, systems, left > 0);
    }
  }

  std::size_t device_bytes() const override { return values_.device_bytes() + factors_.device_bytes(); }

 private:
  /// Members that are stored together.
  struct StoredPack {
    const MemberPattern* pattern;
    std::span<const Index> members;
    Offset first_value;
    krylov::FactorPlace factors;
    int lanes;
    /// If every lane has a member and their rows follow one another, the first; otherwise -1.
    Index first_row;
    /// Whether its members are among sorted_.
    bool is_uneven = false;
  };

  /// One member's system for one column.
  struct System {
    Index pack;
    int lane;
    int column;
    auto operator<=>(const System&) const = default;
  };

  /// What one thread works in.
  struct Bench {
    krylov::PackWork work;
    /// A pack copied together from lanes of others, and which those were.
    std::vector<Pack> gathered = {};
    std::array<std::pair<Index, int>, pack_lanes> holds = {};
    std::vector<System> given_up = {};
  };

  void add_packs(const PatternGroup& group, Index first, Index count, int lanes) {
    if (count == 0) return;
    const MemberPattern& pattern = group.pattern;
    Placement placement{&group, first, count, {}, Index(krylov::stored_entries(pattern)), lanes, pack_lanes};
    const bool dense = krylov::is_stored_dense(pattern);
    for (Index i = 0, k = 0; i < pattern.rows(); ++i) {
      for (; k < pattern.row_starts[i + 1]; ++k) {
        placement.places.push_back(dense ? i * pattern.rows() + pattern.columns[k] : k);
      }
    }
    krylov::FactorRun run = place(std::move(placement), sweeps);
    for (Index done = 0; done < count; done += lanes) {
      const auto chosen = std::span(group.members).subspan(first + done, std::min(lanes, count - done));
      packs_.push_back({&pattern, chosen, run.first_value, run.place, lanes, start_if_consecutive(chosen, lanes)});
      run.first_value += run.values_per_pack;
      run.place.first_factor += run.factors_per_pack;
    }
  }

  /// Calls body(bench, item) on several threads, and collects what they give up.
  template <class Body>
  void share_out(Offset count, const Body& body) {
    const Offset grain = 1 + values_per_task * std::ssize(packs_) / (values_.size() + 1);
    std::mutex collecting;
    for_each_range("sheaf::batch::solve", count, grain, [&](Offset begin, Offset end) {
      Bench bench;
      for (Offset item = begin; item < end; ++item) body(bench, item);
      const std::lock_guard lock(collecting);
      given_up_.insert(given_up_.end(), bench.given_up.begin(), bench.given_up.end());
    });
  }

  /// An item is a stored pack with up to pack_lanes columns.
  void solve_stored(const SolveTask& task, bool skips_sorted) {
    const int columns = task.columns.count;
    const int column_packs = divide_up(columns, pack_lanes);
    share_out(std::ssize(packs_) * column_packs, [&](Bench& bench, Offset item) {
      const auto index = static_cast<Index>(column_packs > 1 ? item / column_packs : item);
      const int first = static_cast<int>(item - Offset{index} * column_packs) * pack_lanes;
      const int count = std::min(pack_lanes, columns - first);
      const StoredPack& pack = packs_[index];
      if (skips_sorted && pack.is_uneven) return;
      if (pack.lanes == 1 && 2 * columns > pack_lanes && pack.pattern->entries() <= max_packed_entries) {
        std::array<System, pack_lanes> systems;
        for (int lane = 0; lane < count; ++lane) systems[lane] = {index, 0, first + lane};
        return solve_gathered(task, bench, std::span(systems).first(count), true);
      }
      krylov::PackJob job{.pattern = pack.pattern,
                          .place = pack.factors,
                          .values = values_.data() + pack.first_value,
                          .values_end = values_.data() + values_.size(),
                          .factors = factors_.tables().factors + pack.factors.first_factor,
                          .lanes = pack.lanes,
                          .first_row = pack.first_row,
                          .may_give_up = true,
                          .count = static_cast<int>(pack.members.size()),
                          .members = pack.members.data()};
      for (int column = first; column < first + count; ++column) {
        job.columns.fill(column);
        run(task, bench, job, [&](int lane) { return System{index, lane, column}; });
      }
    });
  }

  void solve_regrouped(const SolveTask& task, const std::vector<System>& systems, bool may_give_up) {
    std::vector<Offset> starts;
    for (Offset k = 0; k < std::ssize(systems); ++k) {
      if (k == 0 || k - starts.back() == pack_lanes || !are_alike(systems[k], systems[k - 1])) starts.push_back(k);
    }
    starts.push_back(std::ssize(systems));
    share_out(std::ssize(starts) - 1, [&](Bench& bench, Offset item) {
      solve_gathered(task, bench, {systems.data() + starts[item], systems.data() + starts[item + 1]}, may_give_up);
    });
  }

  int uneven_ratio() const override { return 2; }

  // Members are sorted only among neighbours, whose packs stay in cache while their lanes are gathered. Every other
  // window is reversed, so that a pack that straddles two is even too.
  void sort_by_work(const MemberResult* results) override {
    constexpr std::size_t window = 16 * pack_lanes;
    const auto work_of = [&](Index member) { return results[member].iterations; };
    sorted_.clear();
    for (Index index = 0; index < std::ssize(packs_); ++index) {
      StoredPack& pack = packs_[index];
      const auto [least, most] = std::ranges::minmax(pack.members, {}, work_of);
      pack.is_uneven = 2 * work_of(most) > 3 * work_of(least) + 4;
      for (int lane = 0; pack.is_uneven && lane < std::ssize(pack.members); ++lane) sorted_.push_back({index, lane, 0});
    }
    int sign = 1;
    for (auto first = sorted_.begin(); first != sorted_.end(); sign = -sign) {
      const auto end = std::find_if(first, first + std::min<std::size_t>(window, sorted_.end() - first),
                                    [&](const System& system) { return !are_alike(system, *first); });
      std::ranges::sort(first, end, {},
                        [&](const System& system) { return sign * work_of(packs_[system.pack].members[system.lane]); });
      first = end;
    }
  }

  bool are_alike(const System& one, const System& other) const {
    return packs_[one.pack].pattern == packs_[other.pack].pattern && packs_[one.pack].lanes == packs_[other.pack].lanes;
  }

  /// The systems have one pattern, and their packs as many lanes.
  void solve_gathered(const SolveTask& task, Bench& bench, std::span<const System> systems, bool may_give_up) const {
    const StoredPack& first = packs_[systems[0].pack];
    const Index rows = first.pattern->rows();
    const Offset value_count = krylov::stored_entries(*first.pattern) + rows;
    const Offset factor_count = first.factors.size + (scheme_.equilibrate ? rows : 0);
    // Lanes beyond the systems repeat the last.
    std::array<std::pair<Index, int>, pack_lanes> wanted;
    for (std::size_t lane = 0; lane < wanted.size(); ++lane) {
      const System& system = systems[std::min(lane, systems.size() - 1)];
      wanted[lane] = {system.pack, system.lane};
    }
    if (bench.gathered.empty() || bench.holds != wanted) {
      bench.holds = wanted;
      bench.gathered.resize(value_count + factor_count);
      const auto gather = [&](Pack* to, Offset count, const auto& start_of) {
        std::array<const Scalar*, pack_lanes> from;
        for (int lane = 0; lane < pack_lanes; ++lane)
          from[lane] = start_of(packs_[wanted[lane].first]) + wanted[lane].second;
        for (Offset k = 0, at = 0; k < count; ++k, at += first.lanes)
          to[k] = Pack([&](auto lane) { return from[lane][at]; });
      };
      gather(bench.gathered.data(), value_count,
             [&](const StoredPack& pack) { return values_.data() + pack.first_value; });
      gather(bench.gathered.data() + value_count, factor_count,
             [&](const StoredPack& pack) { return factors_.tables().factors + pack.factors.first_factor; });
    }
    const Scalar* values = reinterpret_cast<const Scalar*>(bench.gathered.data());
    std::array<Index, pack_lanes> members;
    krylov::PackJob job{
        first.pattern, first.factors,       values,        values, values + value_count * pack_lanes, pack_lanes, -1,
        may_give_up,   int(systems.size()), members.data()};
    for (int lane = 0; lane < job.count; ++lane) {
      members[lane] = packs_[systems[lane].pack].members[systems[lane].lane];
      job.columns[lane] = systems[lane].column;
    }
    run(task, bench, job, [&](int lane) { return systems[lane]; });
  }

  template <class SystemIn>
  void run(const SolveTask& task, Bench& bench, const krylov::PackJob& job, const SystemIn& system_in) const {
    const unsigned given_up = krylov::with_method(scheme_, [&](const auto& method) {
      return krylov::solve_pack(method, {scheme_, members_, factors_.tables(), task}, job, bench.work);
    });
    for (int lane = 0; given_up >> lane != 0; ++lane) {
      if ((given_up >> lane & 1) != 0) bench.given_up.push_back(system_in(lane));
    }
  }

  /// StoredPack::first_row for these members.
  Index start_if_consecutive(std::span<const Index> chosen, int lanes) const {
    const Index first = members_.rows_of(chosen[0]).front();
    for (int lane = 0; lane < lanes; ++lane) {
      if (lane >= std::ssize(chosen) || !members_.is_contiguous(chosen[lane])) return -1;
      const auto rows = members_.rows_of(chosen[lane]);
      if (rows.front() != first + lane * std::ssize(rows)) return -1;
    }
    return first;
  }

  const Members& members_;
  std::vector<StoredPack> packs_;
  /// The members of packs whose lanes took very different times, with those alike together.
  std::vector<System> sorted_;
  std::vector<System> given_up_;
};

}  // namespace

std::unique_ptr<BatchSolver> make_batch_solver(Cpu /*tag*/, Device& device, const Scheme& scheme,
                                               const Members& members, const FindPatterns& find) {
  return std::make_unique<SimdBatchSolver>(device, scheme, members, find);
}

}  // namespace sheaf
