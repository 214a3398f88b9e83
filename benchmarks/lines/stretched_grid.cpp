#include "benchmarks/lines/stretched_grid.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "benchmarks/dense/task.hpp"
#include "benchmarks/problems.hpp"

namespace sheaf::bench {
namespace {

constexpr double wall_aspect = 1e4;
/// The flow along the wall far from it, over the diffusion across a cell.
constexpr double cell_peclet = 2;

/// Cells are counted away from the wall first, then along the flow, and then across it.
struct Cells {
  int block_size = 1;
  std::array<Index, 3> extents{};
  /// Each cell's block row.
  std::vector<Index> numbers;

  /// With a width of 1.
  double height(Index k) const { return std::pow(wall_aspect, double(k) / std::max(1, extents[0] - 1) - 1); }

  void add_block_row(Index cell, Csr& matrix) const {
    const std::size_t entries = std::size_t(block_size) * block_size;
    std::vector<std::pair<Index, std::vector<Scalar>>> blocks{{numbers[cell], std::vector<Scalar>(entries)}};
    const Index k = cell % extents[0];
    for (Index axis = 0, stride = 1; axis < (extents[2] > 1 ? 3 : 2); stride *= extents[axis++]) {
      for (const int step : {-1, 1}) {
        const Index place = cell / stride % extents[axis] + step;
        const double weight = axis == 0 ? 2 / (height(k) + height(k + step)) : height(k);
        const double inflow = axis == 1 && step < 0 ? cell_peclet * height(k) * (k + 0.5) / extents[0] : 0;
        const Offset face = 3 * Offset{step > 0 ? cell + stride : cell} + axis;
        std::vector<Scalar> flux = problems::random_vector(Index(entries), 7, face * Offset(entries));
        for (std::size_t at = 0; at < entries; ++at) {
          flux[at] = -0.5 * weight * flux[at] / block_size - (at % (block_size + 1) == 0 ? weight + inflow : 0);
          blocks[0].second[at] -= flux[at];
        }
        if (place >= 0 && place < extents[axis]) blocks.emplace_back(numbers[cell + step * stride], std::move(flux));
      }
    }
    std::ranges::sort(blocks, {}, [](const auto& block) { return block.first; });
    for (int i = 0; i < block_size; ++i) {
      for (const auto& [column, values] : blocks) {
        for (int j = 0; j < block_size; ++j) matrix.add(column * block_size + j, values[i * block_size + j]);
      }
      matrix.end_row();
    }
  }
};

Cells cells_called(const std::string& name) {
  std::string rest = name;
  const std::string needs = "'" + name + "' needs ";
  Cells cells;
  cells.block_size = whole_number(take_until(rest, ':'), 1, 256, needs + "a block size");
  int room = (1 << 28) / (cells.block_size * cells.block_size);
  const auto extent = [&](const std::string& text, const char* what) {
    const int size = whole_number(text, 1, room, needs + what);
    room /= size;
    return size;
  };
  const Index length = extent(take_until(rest, ':'), "a length");
  std::string wall = take_until(rest, ':');
  const Index along = extent(take_until(wall, 'x'), "a width");
  cells.extents = {length, along, wall.empty() ? 1 : extent(wall, "a depth")};
  if (!rest.empty() && rest != "strided" && rest != "shuffled")
    throw std::runtime_error("a grid may be strided or shuffled, not '" + rest + "'");

  const Index lines = along * cells.extents[2];
  for (Index cell = 0; cell < lines * length; ++cell) {
    cells.numbers.push_back(rest == "strided" ? cell % length * lines + cell / length : cell);
    if (rest == "shuffled") std::swap(cells.numbers[cell], cells.numbers[Index(problems::uniform(cell) * (cell + 1))]);
  }
  return cells;
}

}  // namespace

StretchedGrid::StretchedGrid(const std::string& name) {
  const Cells cells = cells_called(name);
  const Index count = static_cast<Index>(cells.numbers.size());
  const int size = cells.block_size;
  length = cells.extents[0];
  std::vector<Index> cell_of(count);
  for (Index cell = 0; cell < count; ++cell) cell_of[cells.numbers[cell]] = cell;
  const auto first = Index(share_start(count, rank()));
  const auto end = Index(share_start(count, rank() + 1));
  rows = {{}, (end - first) * size, first * size, size};
  rows.local.columns = count * size;
  for (Index row = first; row < end; ++row) cells.add_block_row(cell_of[row], rows.local);
  for (Offset line = share_start(count / length, rank()); line < share_start(count / length, rank() + 1); ++line) {
    const auto start = cells.numbers.begin() + line * length;
    lines.rows.insert(lines.rows.end(), start, start + length);
    lines.end_line();
  }
}

}  // namespace sheaf::bench
