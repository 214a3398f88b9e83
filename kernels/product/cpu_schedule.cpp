#include "kernels/product/cpu_schedule.hpp"

namespace sheaf::product {

Schedule::Schedule(Device& device, Chain factors) : device(device) {
  double products = 0;
  for (std::size_t i = 1; i < factors.size(); ++i) {
    samples[i - 1] = {factors[i - 1], factors[i]};
    // In a Galerkin product, about a quarter of the first products start a new entry.
    rows_read[i - 1] = i == 1 ? factors[0].entries : products / 4;
    products += rows_read[i - 1] * (1 + samples[i - 1].entries);
  }
  constexpr double products_for_a_thread = 20000;
  const Index rows = factors[0].rows;
  const double work = products * factors[0].height * factors.back().width + rows;
  threads = static_cast<int>(std::clamp<double>(work / products_for_a_thread, 1, std::min(rows, host_thread_count())));
  pieces = {0, rows, threads};
  thrift = {4096 + static_cast<Offset>(4 * products / threads)};
}

}  // namespace sheaf::product
