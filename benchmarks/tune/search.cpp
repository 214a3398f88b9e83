#include "benchmarks/tune/search.hpp"

#include <algorithm>
#include <iomanip>
#include <list>
#include <map>

#include "benchmarks/dense/trial.hpp"

namespace sheaf::tune {
namespace {

using bench::Layout;
using bench::Work;

/// Times that differ by less than this factor count as equal.
constexpr double margin = 1.03;
/// A candidate that takes this many times the default's time is not timed further.
constexpr double hopeless = 1.5;
const std::vector<int> thread_counts{1, 2, 4, 8, 16, 32, 64, 128, 256, Tuning::most_threads};
const std::vector<int> panels{1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64};

/// A launch's times beside the default's.
struct Score {
  /// The geometric mean over the kernel's works.
  double mean = 1;
  double worst = 0;
  bool wins() const { return mean * margin < 1 && worst < margin; }
};

/// A kernel's works at one size, ready to run.
class Course {
 public:
  Course(const Search& search, int size) : search_(search), size_(size) {
    const DeviceProperties& properties = search.device.properties();
    for (const Work work : search.kernel.works) {
      bench::Task task{work, search.type, search.count, size};
      if (task.is_band()) {
        task.bands = {size / 2, size - size / 2};
        task.size = std::max(2 * size, std::clamp(14 * size, 64, 1024));
      }
      if (search.count == 0 && search.device.is_gpu())
        task.count = std::max<Offset>(task.count_for(1 << 24), 8 * properties.processors);
      if (task.count == 0) task.count = round_up<Offset>(task.count_for(1 << 18), 16) * properties.processors;
      add(task, bench::strided_layout);
      if (!search.device.is_gpu()) add(task, bench::compact_layout);
    }
    default_times_ = times({});
  }

  /// A quick estimate.
  Score score(const Launch& launch) const { return compare(times(launch), default_times_); }

  /// Times both again, in turns, since the best of many candidates is often just the luckiest.
  Score confirm(const Launch& launch) const {
    std::vector<double> own(trials_.size(), INFINITY);
    std::vector<double> usual = default_times_;
    const auto keep_least = [](std::vector<double>& least, const std::vector<double>& latest) {
      std::ranges::transform(least, latest, least.begin(), std::ranges::min);
    };
    for (int round = 0; round < (search_.device.is_gpu() ? 1 : 3); ++round) {
      keep_least(own, times(launch));
      keep_least(usual, times({}));
    }
    return compare(own, usual);
  }

  bool is_right(const Launch& launch) const {
    select(launch);
    return std::ranges::all_of(trials_, [](const bench::Trial& trial) {
      trial.reset();
      trial.sample();
      return trial.error_ratio() <= 1;
    });
  }

 private:
  void add(const bench::Task& task, Layout layout) {
    select({});
    const std::span problem(&problems_.emplace_back(search_.device, task, layout, 1 << 16), 1);
    trials_.emplace_back(problem, bench::sheaf_call(problem, false));
  }

  void select(const std::optional<Launch>& launch) const {
    Tuning& table = search_.device.tuning();
    table = Tuning(search_.device.properties().model);
    if (launch) table.set(search_.kernel.name, search_.type.name, size_, *launch);
  }

  std::vector<double> times(const std::optional<Launch>& launch) const {
    select(launch);
    std::vector<double> seconds;
    for (const bench::Trial& trial : trials_) {
      const double limit = launch ? hopeless * default_times_[seconds.size()] : INFINITY;
      seconds.push_back(trial.seconds(search_.device.is_gpu() ? 0 : 0.004, limit));
    }
    if (std::ostream* log = search_.log) {
      *log << "  " << search_.kernel.name << ' ' << search_.type.name << ' ' << size_ << ", " << describe(launch)
           << ':';
      auto time = seconds.begin();
      for (const bench::Problem& problem : problems_) {
        *log << ' ' << problem.task.count << ' ' << (problem.a.width > 1 ? "compact " : "")
             << problem.task.traits().name << ' ' << std::fixed << std::setprecision(1) << *time++ * 1e6 << " us";
      }
      *log << '\n';
    }
    return seconds;
  }

  static Score compare(const std::vector<double>& own, const std::vector<double>& usual) {
    Score score;
    for (std::size_t k = 0; k < own.size(); ++k) {
      score.mean *= std::pow(own[k] / usual[k], 1.0 / double(own.size()));
      score.worst = std::max(score.worst, own[k] / usual[k]);
    }
    return score;
  }

  const Search& search_;
  int size_;
  std::list<bench::Problem> problems_;
  std::vector<bench::Trial> trials_;
  std::vector<double> default_times_;
};

/// A coordinate search, which times each launch once and remembers the best that wins.
class Explorer {
 public:
  Explorer(const Course& course, const Device& device) : course_(course), device_(device) {}

  std::optional<Launch> best(int size) {
    const int lanes = device_.properties().lanes;
    if (!device_.is_gpu()) {
      walk({1, 1, 24}, &Launch::panel, panels);
      if (lanes > 1) walk({lanes, 1, 4}, &Launch::panel, panels);
      return best_;
    }
    // Register kernels exist for only some lane counts, so there is no slope to follow.
    std::vector<Launch> in_registers;
    for (const int count : thread_counts) {
      if (count >= std::min(size / 8, lanes) && count <= 8 * size) in_registers.push_back({count, 128, 0});
    }
    walk(std::ranges::min(in_registers, {}, [&](const Launch& launch) { return cost(launch); }), &Launch::threads,
         thread_counts);

    Launch at{int(std::bit_floor(unsigned(std::clamp(size * size / 32, 1, 128)))), 128, 16};
    for (double before = INFINITY; cost(at) < before;) {
      before = cost(at);
      at = walk(at, &Launch::lanes, thread_counts);
      at = walk(at, &Launch::threads, thread_counts);
      at = walk(at, &Launch::panel, panels);
    }
    return best_;
  }

 private:
  double cost(Launch launch) {
    if (device_.is_gpu()) launch.threads = std::max({launch.threads, launch.lanes, device_.properties().lanes});
    const auto [found, is_new] = costs_.try_emplace({launch.lanes, launch.threads, launch.panel});
    if (is_new) {
      const Score score = course_.score(launch);
      found->second = score.mean;
      if (score.wins() && score.mean < best_cost_) std::tie(best_, best_cost_) = std::pair(launch, score.mean);
    }
    return found->second;
  }

  /// Moves one coordinate up, and then down, for as long as that gains. Lanes may cross one level step, since the
  /// library raises those that are too few for its scratch memory.
  Launch walk(Launch at, int Launch::*coordinate, const std::vector<int>& values) {
    constexpr double gain = 1.01;
    const auto start = std::ranges::find(values, at.*coordinate) - values.begin();
    for (const int step : {1, -1}) {
      int patience = coordinate == &Launch::lanes ? 1 : 0;
      for (auto place = start + step; place >= 0 && place < std::ssize(values); place += step) {
        Launch next = at;
        next.*coordinate = values[place];
        const double here = cost(at);
        if (cost(next) * gain < here) {
          at = next;
        } else if (cost(next) > here * margin || patience-- == 0) {
          break;
        }
      }
      if (at.*coordinate != values[start]) break;
    }
    return at;
  }

  const Course& course_;
  const Device& device_;
  std::map<std::array<int, 3>, double> costs_;
  std::optional<Launch> best_;
  double best_cost_ = 1;
};

}  // namespace

std::vector<Kernel> kernels_of(const Device& device) {
  // The largest sizes of the shapes in kernels/dense/teams/register_lu*.cpp.
  const std::vector<int> fine{3,  4,  5,  6,  8,  10, 12, 16,  20,  22,  24,  28,
                              32, 40, 48, 56, 64, 80, 96, 100, 104, 128, 144, 160};
  const std::vector<int> coarse{4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 160};
  // Likewise those in register_band.cpp, with equal bands on each side.
  const std::vector<int> bands{2, 6, 14, 22, 32, 46, 66, 94};
  std::vector<Kernel> kernels{{"lu", {Work::lu}, fine},
                              {"solve", {Work::solve}, coarse},
                              {"trsm", {Work::trsm}, coarse},
                              {"gemm", {Work::gemm}, coarse},
                              {"cholesky", {Work::cholesky}, coarse},
                              {"qr", {Work::qr}, coarse},
                              {"qr_solve", {Work::qr_solve}, coarse},
                              {"band", {Work::band_factor}, bands},
                              {"band_solve", {Work::band_solve}, bands}};
  if (device.is_gpu()) kernels.push_back({"copy", {Work::pack, Work::unpack}, coarse});
  return kernels;
}

Finding find_launch(const Search& search, int lowest_size, int size) {
  Finding finding{{}, lowest_size};
  {
    const Course course(search, size);
    const std::optional<Launch> best = Explorer(course, search.device).best(size);
    const Score score = best ? course.confirm(*best) : Score{};
    if (!best || !score.wins()) return finding;
    finding = {best, lowest_size, score.mean, course.is_right(*best)};
  }
  for (int& low = finding.lowest_size; low < size && finding.right; low = (low + size + 1) / 2) {
    const Course course(search, low);
    finding.right = course.is_right(*finding.launch);
    if (course.confirm(*finding.launch).worst < margin) break;
  }
  return finding;
}

std::string describe(const std::optional<Launch>& launch) {
  if (!launch) return "default";
  return "lanes " + std::to_string(launch->lanes) + " threads " + std::to_string(launch->threads) + " panel " +
         std::to_string(launch->panel);
}

}  // namespace sheaf::tune
