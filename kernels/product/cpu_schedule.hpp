// How a product on a CPU shares out its rows and its workspace among threads.
#pragma once

#include <array>

#include "kernels/product/cpu_places.hpp"
#include "kernels/product/cpu_words.hpp"
#include "kernels/product/engine.hpp"

namespace sheaf::product {

class Schedule {
 public:
  Schedule(Device& device, Chain factors);

  /// The shape, of those that shape_for(Thrift) gives, for workers that may take `bytes` in all; and their number,
  /// which is 0 if not even one fits.
  template <class Worker, class ShapeFor>
  auto fit(const ShapeFor& shape_for, std::size_t bytes) const {
    const auto with = [&](Thrift given) {
      const auto shape = shape_for(given);
      const std::size_t count = bytes / std::max<std::size_t>(1, Workers<Worker>::bytes_of_each(shape));
      return std::pair(shape, static_cast<int>(std::min<std::size_t>(threads, count)));
    };
    const auto ample = with(thrift);
    if (2 * ample.second >= threads) return ample;
    const auto thrifty = with({});
    return thrifty.second > 2 * ample.second || ample.second == 0 ? thrifty : ample;
  }

  /// Throws Error if not even one worker fits.
  template <class Worker, class ShapeFor>
  Workers<Worker> hire(const Workspace& workspace, const ShapeFor& shape_for) const {
    const auto [shape, count] = fit<Worker>(shape_for, workspace.room());
    workspace.require(Workers<Worker>::bytes_of_each(shape));
    return {device, count, shape};
  }

  Device& device;
  int threads = 1;
  Pieces pieces;
  /// Of the rows of the second factor, and of the third.
  std::array<RowSample, 2> samples;
  /// About how many times rows of each are read.
  std::array<double, 2> rows_read = {};
  Thrift thrift;
};

}  // namespace sheaf::product
