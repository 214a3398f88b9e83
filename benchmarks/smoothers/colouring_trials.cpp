// Colourings at distances 1 and 2.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "benchmarks/smoothers/peers.hpp"
#include "benchmarks/smoothers/references.hpp"
#include "benchmarks/smoothers/trials.hpp"
#include "kernels/graph/colouring.hpp"
#include "kernels/graph/device_colouring.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::bench {
namespace {

using plugin::device;
using HostColouring = std::function<std::vector<Index>()>;

class ColouringCase {
 public:
  ColouringCase(const SmootherTrial& trial, int distance)
      : trial_(trial),
        distance_(distance),
        result_(trial.system.empty_case("distance-" + std::to_string(distance) + " colouring")) {}

  void add_own(const char* label, const std::function<DeviceColouring()>& colour) {
    DeviceColouring found;
    const double seconds = time_few([&] { found = colour(); }, [&] { found = {}; });
    add(label, seconds, found.colours.to_host(), found.count);
  }

  void add_peer(const char* label, const HostColouring& colour) {
    std::vector<Index> colours;
    const auto work = [&] { colours = colour(); };
    const double seconds = trial_.run.host_peers ? time_few(work) : time_once(work);
    add(label, seconds, colours, colours.empty() ? 0 : *std::max_element(colours.begin(), colours.end()) + 1);
  }

  void report([[maybe_unused]] const CsrView& graph) {
#ifdef SHEAF_KOKKOS_COLOURING
    if (trial_.run.host_peers) {
      add_peer("Kokkos Kernels", [&] { return kokkos_kernels_colours(graph, distance_, false); });
      add_peer("Kokkos Kernels, bit masks", [&] { return kokkos_kernels_colours(graph, distance_, true); });
    }
#endif
    trial_.report(std::move(result_));
  }

 private:
  void add(const char* label, double seconds, std::span<const Index> colours, Index count) {
    const bool right = is_colouring(trial_.system.block(), colours, count, distance_);
    Measurement one{label, seconds, world().largest_magnitude(right ? 0 : INFINITY)};
    one.figures = {colour_figure(count)};
    result_.measurements.push_back(one);
  }

  const SmootherTrial& trial_;
  int distance_;
  Case result_;
};

void measure_distance_one(const SmootherTrial& trial) {
  const SquareSystem& system = trial.system;
  ColouringCase result(trial, 1);
  const auto add_method = [&](const char* label, ColouringMethod method) {
    result.add_own(label, [&] { return colour_rows(device(), system.on_device(), method); });
  };
  add_method("sheaf", ColouringMethod::automatic);
  if (!trial.run.brief && device().is_gpu()) {
    add_method("sheaf, by vertices", ColouringMethod::vertices);
    add_method("sheaf, by edges", ColouringMethod::edges);
  }
  const bool is_laplacian = system.kind() == MatrixKind::laplacian;
  const Csr both_ways = is_laplacian ? Csr{} : symmetrised(system.block());
  const CsrView graph = is_laplacian ? system.block() : CsrView(both_ways);
  std::vector<Index> order(graph.rows);
  std::iota(order.begin(), order.end(), 0);
  result.add_peer("serial greedy", [&] {
    std::vector<Index> colours(graph.rows, -1);
    colour_greedily({graph.rows, IndexLists::of(graph)}, order, colours);
    return colours;
  });
  result.report(graph);
}

void measure_distance_two(const SmootherTrial& trial) {
  const SquareSystem& system = trial.system;
  const CsrView& pattern = system.block();
  // Serial greedy visits each pair of a row's entries, and on a power-law graph that takes minutes.
  constexpr Offset most_pairs = Offset{1} << 32;
  Offset pairs = 0;
  for (Index row = 0; row < pattern.rows; ++row) pairs += Offset{pattern.length(row)} * pattern.length(row) / 2;
  if (sum_over_ranks(pairs) > most_pairs) return;

  ColouringCase result(trial, 2);
  result.add_own("sheaf", [&] { return colour_columns(device(), system.on_device()); });
  const bool is_laplacian = system.kind() == MatrixKind::laplacian;
  const Csr flipped = is_laplacian ? Csr{} : transpose(pattern);
  result.add_peer("serial greedy",
                  [&] { return colour_columns_greedily(pattern, is_laplacian ? pattern : CsrView(flipped)); });
  result.report(pattern);
}

}  // namespace

void measure_colouring(const SmootherTrial& trial) {
  measure_distance_one(trial);
  if (!trial.run.brief) measure_distance_two(trial);
}

}  // namespace sheaf::bench
