// The batched dense and band kernels, through the library's C++ interface. Each rank has a batch of its own.
#include <algorithm>
#include <map>

#include "benchmarks/dense/peers.hpp"
#include "benchmarks/petsc_problem.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/vendor.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::bench {
namespace {

using plugin::device;
using Problems = std::span<const Problem>;

std::vector<DensePeer> peers() {
  std::vector<DensePeer> found;
  vendor::if_available([&] { found.push_back(vendor::dense_peer()); });
  if (device().is_gpu()) return found;
  found.push_back(lapack_peer());
#ifdef SHEAF_MKL_LIBRARY
  found.push_back(mkl_peer());
#endif
#ifdef SHEAF_KOKKOS_KERNELS
  for (const DensePeer& peer : kokkos_kernels_peers()) found.push_back(peer);
#endif
  return found;
}

std::vector<Problem> make_problems(const std::vector<Task>& tasks, Layout layout) {
  std::vector<Problem> problems;
  for (const Task& task : tasks) problems.emplace_back(device(), task, layout, (1 << 18) / tasks.size());
  return problems;
}

/// One call for each problem, in turn.
Call in_turn(Problems problems, const std::function<Call(const Problem&)>& make) {
  std::vector<Call> calls;
  for (const Problem& problem : problems) calls.push_back(make(problem));
  if (calls.size() == 1 || !calls[0].run) return calls[0];
  const auto all = [&](std::function<void()> Call::*step) {
    return [calls, step] { std::ranges::for_each(calls, [&](const Call& call) { (call.*step)(); }); };
  };
  return {all(&Call::run), all(&Call::prepare), calls[0].in_place, calls[0].first_pivot};
}

Measurement measure(const std::string& label, Problems problems, const Call& call) {
  const Trial trial(problems, call);
  const double seconds = world().largest_magnitude(trial.seconds(device().is_gpu() ? 0.01 : 0.05));
  return {label, seconds, world().largest_magnitude(trial.error_ratio())};
}

std::vector<Measurement> measure_all(const std::vector<Task>& tasks) {
  const WorkTraits& traits = tasks[0].traits();
  const bool copies = tasks[0].work == Work::pack || tasks[0].work == Work::unpack;
  std::vector<Measurement> own;
  std::vector<Measurement> others;
  std::vector<Layout> layouts{strided_layout};
  if (!copies) layouts.push_back(compact_layout);
  for (const DensePeer& peer : peers()) {
    if (peer.layout.register_bytes > 0) layouts.push_back(peer.layout);
  }
  for (const Layout layout : layouts) {
    const bool is_strided = layout == strided_layout;
    const std::vector<Problem> problems = make_problems(tasks, layout);
    if (layout.register_bytes == 0)
      own.push_back(measure(is_strided ? "sheaf" : "sheaf, compact", problems, sheaf_call(problems, true)));
    if (is_strided && (traits.solves || traits.factoring == Factoring::timed))
      own.push_back(measure("sheaf, out of place", problems, sheaf_call(problems, false)));
    if (is_strided && tasks.size() > 1) {
      const Call parts = in_turn(problems, [](const Problem& part) { return sheaf_call({&part, 1}, true); });
      own.push_back(measure("sheaf, size by size", problems, parts));
    }
    for (const DensePeer& peer : peers()) {
      const Call call = peer.layout == layout ? in_turn(problems, peer.call) : Call{};
      if (call.run) others.push_back(measure(peer.name, problems, call));
    }
  }
  own.insert(own.end(), others.begin(), others.end());
  return own;
}

/// Operations a second: the best that any library reaches on products of a size that suits it.
double peak_rate(const NumberType& type) {
  static std::map<char, double> peaks;
  double& peak = peaks[type.letter];
  if (peak > 0) return peak;
  const auto attempt = [&](const Task& task, Layout layout, const std::function<Call(const Problem&)>& make) {
    const std::vector<Problem> problems = make_problems({task}, layout);
    if (const Call call = make(problems[0]); call.run)
      peak = std::max(peak, task.flops() / Trial(problems, call).seconds(0.01));
  };
  const int processors = device().properties().processors;
  attempt({Work::gemm, type, processors * (device().is_gpu() ? 256 : 16), 24}, compact_layout,
          [](const Problem& problem) {
            return sheaf_call({&problem, 1}, true);
          });
  for (const DensePeer& peer : peers()) {
    if (peer.layout == strided_layout) attempt({Work::gemm, type, processors, 512}, peer.layout, peer.call);
  }
  return peak;
}

Case measure_case(const Run& run, const std::vector<Task>& tasks, const std::string& name) {
  Case result{tasks[0].traits().name, name};
  Offset count = 0;
  double bytes = 0;
  double flops = 0;
  for (const Task& task : tasks) {
    count += task.count;
    result.rows += task.count * task.size * rank_count();
    result.entries += task.count * task.member_entries() * rank_count();
    bytes += task.bytes() * rank_count();
    flops += task.flops();
  }
  result.problem = std::to_string(count) + "x" + name + " " + tasks[0].type.name;
  result.measurements = measure_all(tasks);
  Measurement& floor = result.measurements.emplace_back(run.report.floor(bytes));
  if (flops > 0) floor.seconds = std::max(floor.seconds, flops / peak_rate(tasks[0].type));
  return result;
}

/// cuBLAS has only dense LU, whose matrices are so much larger that it gets fewer members; its time is scaled up.
Measurement measure_as_dense(const Task& band, Work work) {
  Task task{work, band.type, 0, band.size};
  task.count = std::min(band.count, task.count_for(Offset{1} << 28));
  Measurement result;
  vendor::if_available([&] {
    const std::vector<Problem> problems = make_problems({task}, strided_layout);
    result = measure("cuBLAS, dense", problems, vendor::dense_peer().call(problems[0]));
    if (task.count < band.count) result.implementation += ", from " + std::to_string(task.count);
    result.seconds *= double(band.count) / double(task.count);
  });
  return result;
}

void measure_band(Run& run, Task task, const std::string& name) {
  Measurement both;
  for (const Work work : {Work::band_factor, Work::band_solve, Work::band}) {
    task.work = work;
    Case result = measure_case(run, {task}, name);
    vendor::if_available([&] {
      const Measurement dense =
          work == Work::band ? both : measure_as_dense(task, work == Work::band_factor ? Work::lu : Work::solve);
      both = {dense.implementation, both.seconds + dense.seconds};
      result.measurements.insert(result.measurements.end() - 1, dense);
    });
    run.report.add(std::move(result));
  }
}

}  // namespace

void measure_dense(Run& run, const std::string& item) {
  std::string rest = item;
  const std::string kind = take_until(rest, ':');
  const bool is_mixed = kind == "mixed";
  const bool is_dominant = kind == "band_dominant";
  Task task{is_mixed      ? Work::lu
            : is_dominant ? Work::band
                          : work_called(kind),
            NumberType::called(run.dense_type), 0, 0};
  task.dominant = is_dominant;
  const std::string needs = "'" + item + "' needs ";
  const bool has_count = rest.find('x') != std::string::npos;
  if (has_count) task.count = whole_number(take_until(rest, 'x'), 1, 1 << 26, needs + "a count");
  const std::string name = (is_mixed ? "1.." : "") + rest + (is_dominant ? " dominant" : "");
  task.size = whole_number(task.is_band() ? take_until(rest, ':') : rest, 1, 1 << 14, needs + "a size");
  if (task.is_band()) task.bands.lower = task.bands.upper = whole_number(rest, 0, task.size - 1, needs + "bands");

  // A CPU gets a batch that stays in cache, and one that streams.
  const Offset share = is_mixed ? 3 : 1;
  const Offset in_cache = round_up<Offset>(task.count_for(share << 15), 16);
  const Offset large = task.count_for(share << (device().is_gpu() ? 26 : 21));
  std::vector<Offset> counts{has_count ? task.count : large};
  if (!has_count && !device().is_gpu() && in_cache < large) counts.insert(counts.begin(), in_cache);
  for (const Offset count : counts) {
    task.count = count;
    std::vector<Task> tasks;
    for (int size = 1; is_mixed && size <= task.size; ++size)
      tasks.push_back({task.work, task.type, divide_up<Offset>(count, task.size), size});
    if (task.work == Work::band) {
      measure_band(run, task, name);
    } else {
      run.report.add(measure_case(run, is_mixed ? tasks : std::vector{task}, name));
    }
    if (task.work == Work::pack) run.report.add(measure_case(run, {{Work::unpack, task.type, count, task.size}}, name));
  }
}

}  // namespace sheaf::bench
