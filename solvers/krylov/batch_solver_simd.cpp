// The batch solver in its wide-SIMD shape.
#include "kernels/backend/host_threads.hpp"
#include "solvers/krylov/batch_solver.hpp"
#include "solvers/krylov/methods.hpp"
#include "solvers/krylov/pack_space.hpp"

namespace sheaf {
namespace {

/// Larger members gain more from the whole-device solver's vectorised rows and threads.
constexpr Index max_rows = 4096;
/// A pack of members with more entries than this would not stay in cache.
constexpr Index max_packed_entries = 32768;

Scalar lane_of(Scalar value, int /*lane*/) { return value; }
Scalar lane_of(int value, int /*lane*/) { return value; }
Scalar lane_of(const Pack& value, int lane) { return value[lane]; }

class SimdBatchSolver final : public BatchSolver {
 public:
  SimdBatchSolver(Device& device, const Scheme& scheme, const Members& members, const FindPatterns& find)
      : BatchSolver(device, scheme, members, find(max_rows, max_rows * max_rows)), members_(members) {
    for (const PatternGroup& group : groups_) {
      // The last pack must be more than half full.
      const Index count = static_cast<Index>(group.members.size());
      const Index left_over = 2 * (count % pack_lanes) > pack_lanes ? 0 : count % pack_lanes;
      const Index packed = group.pattern.entries() <= max_packed_entries ? count - left_over : 0;
      add_jobs(group, 0, packed, pack_lanes);
      add_jobs(group, packed, count - packed, 1);
      taken_.insert(taken_.end(), group.members.begin(), group.members.end());
    }
    values_.allocate();
  }

  void solve(const SolveTask& task) override {
    const Method method = scheme_.method;
    const KrylovSettings& settings = task.settings;
    const Scalar* b = task.columns.b;
    Scalar* x = task.columns.x;
    MemberResult* results = task.results;
    constexpr Offset values_per_task = 65536;
    const Offset count = std::ssize(jobs_);
    const Offset grain = 1 + values_per_task * count / (values_.size() + 1);
    krylov::with_method(method, [&]<class Steps>(Steps /*method*/) {
      for_each_range("sheaf::batch::solve", count, grain, [&](Offset begin, Offset end) {
        std::vector<Pack> packs;
        std::vector<Scalar> scalars;
        for (const Job& job : std::span(jobs_).subspan(begin, end - begin)) {
          job.lanes > 1 ? run<Steps>(job, packs, settings, b, x, results)
                        : run<Steps>(job, scalars, settings, b, x, results);
        }
      });
    });
  }

  std::size_t device_bytes() const override { return values_.device_bytes(); }

 private:
  /// Lanes beyond its members hold a zero right-hand side, which is solved at once.
  struct Job {
    const MemberPattern* pattern;
    std::span<const Index> members;
    Offset first_value;
    int lanes;
    /// If every lane has a member and their rows follow one another, the first; otherwise -1.
    Index first_row;
  };

  void add_jobs(const PatternGroup& group, Index first, Index count, int lanes) {
    if (count == 0) return;
    const MemberPattern& pattern = group.pattern;
    Placement placement{&group, first, count, {}, Index(krylov::stored_entries(pattern)), lanes, pack_lanes};
    const bool dense = krylov::is_stored_dense(pattern);
    for (Index i = 0, k = 0; i < pattern.rows(); ++i) {
      for (; k < pattern.row_starts[i + 1]; ++k) {
        placement.places.push_back(dense ? i * pattern.rows() + pattern.columns[k] : k);
      }
    }
    const Offset pack_size = placement.pack_size();
    Offset first_value = values_.add(std::move(placement));
    for (Index done = 0; done < count; done += lanes, first_value += pack_size) {
      const auto chosen = std::span(group.members).subspan(first + done, std::min(lanes, count - done));
      jobs_.push_back({&pattern, chosen, first_value, lanes, start_if_consecutive(chosen, lanes)});
    }
  }

  template <class Steps, class Real>
  void run(const Job& job, std::vector<Real>& work, const KrylovSettings& settings, const Scalar* b, Scalar* x,
           MemberResult* results) const {
    constexpr Offset lanes = std::is_same_v<Real, Pack> ? pack_lanes : 1;
    const Index rows = job.pattern->rows();
    work.resize(std::max(work.size(), std::size_t(rows) * Steps::vectors));
    krylov::PackSpace<Steps, Real> space(*job.pattern, reinterpret_cast<const Real*>(values_.data() + job.first_value),
                                         values_.data() + values_.size(), work.data(), settings);
    const auto fetch = [&](int count, const auto& row_of) __attribute__((always_inline)) {
      const auto load = [&](int which, const Scalar* from) __attribute__((always_inline)) {
        for (Index i = 0; i < rows; ++i) {
          const auto at = [&](int lane) __attribute__((always_inline)) {
            return lane < count ? from[row_of(lane, i)] : 0;
          };
          if constexpr (lanes > 1) {
            space.vector(which)[i] = Real(at);
          } else {
            space.vector(which)[i] = at(0);
          }
        }
      };
      load(krylov::b, b);
      if (settings.use_guess) load(krylov::x, x);
    };
    const auto store = [&](int count, const auto& row_of) __attribute__((always_inline)) {
      for (Index i = 0; i < rows; ++i) {
        const Real solution = space.vector(krylov::x)[i];
        for (int lane = 0; lane < count; ++lane) x[row_of(lane, i)] = lane_of(solution, lane);
      }
    };
    const int count = static_cast<int>(job.members.size());
    const auto with_rows = [&](const auto& move) __attribute__((always_inline)) {
      if (job.first_row >= 0)
        return move(lanes, [first = job.first_row, rows](Offset lane, Offset i) { return first + lane * rows + i; });
      move(count, [&](int lane, Index i) { return members_.rows_of(job.members[lane])[i]; });
    };

    with_rows(fetch);
    krylov::solve<Steps>(space);
    with_rows(store);

    const auto& state = space.state();
    const Real norms = krylov::residual_norm(state);
    for (int lane = 0; lane < count; ++lane) {
      results[job.members[lane]] = {lane_of(norms, lane), static_cast<int>(lane_of(state.iterations, lane)),
                                    static_cast<Outcome>(static_cast<int>(lane_of(state.outcome, lane)))};
    }
  }

  /// Job::first_row for these members.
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
  std::vector<Job> jobs_;
};

}  // namespace

std::unique_ptr<BatchSolver> make_batch_solver(Cpu /*tag*/, Device& device, const Scheme& scheme,
                                               const Members& members, const FindPatterns& find) {
  return std::make_unique<SimdBatchSolver>(device, scheme, members, find);
}

}  // namespace sheaf
