#include "benchmarks/lines/system.hpp"

#include <cmath>
#include <numeric>

#include "benchmarks/dense/task.hpp"
#include "benchmarks/problems.hpp"
#include "benchmarks/repeat.hpp"
#include "kernels/backend/error.hpp"

namespace sheaf::bench {
namespace {

constexpr Band bands[] = {Band::lower, Band::diagonal, Band::upper};
/// Entries of b before it repeats: a prime.
constexpr Offset b_period = 65521;

Scalar b_entry(Offset row) { return 2 * problems::uniform(~std::uint64_t(row % b_period)) - 1; }

}  // namespace

LineShape LineShape::called(const std::string& name) {
  constexpr std::pair<std::string_view, bool LineShape::*> flags[] = {{"pivot", &LineShape::pivot},
                                                                      {"strided", &LineShape::strided},
                                                                      {"mixed", &LineShape::mixed},
                                                                      {"periodic", &LineShape::periodic},
                                                                      {"crossing", &LineShape::crossing}};
  std::string rest = name;
  const std::string needs = "'" + name + "' needs ";
  LineShape shape;
  shape.block_size = whole_number(take_until(rest, ':'), 1, 256, needs + "a block size");
  shape.length = whole_number(take_until(rest, ':'), 1, 1 << 30, needs + "a length");
  shape.count = whole_number(take_until(rest, ':'), 1, (1 << 30) / shape.length / shape.block_size, needs + "a count");
  while (!rest.empty()) {
    const std::string word = take_until(rest, ':');
    const auto* flag = std::ranges::find_if(flags, [&](const auto& one) { return one.first == word; });
    if (flag == std::end(flags))
      throw std::runtime_error("lines may be pivot, strided, mixed, periodic or crossing, not '" + word + "'");
    shape.*flag->second = true;
  }
  return shape;
}

LineSystem::LineSystem(const std::string& name) : name_(name), shape_(LineShape::called(name)) {
  number_rows();
  fill_pool();
}

void LineSystem::number_rows() {
  for (Index line = 0; line < shape_.count; ++line) {
    const Index length = shape_.mixed && line > 0 ? 1 + Index(problems::uniform(line) * shape_.length) : shape_.length;
    all_.starts.push_back(all_.starts.back() + length);
  }
  all_.rows.resize(all_.starts.back());
  Offset next = 0;
  for (int owner = 0; owner < rank_count(); ++owner) {
    const Offset first = next;
    // The places in `all_.rows` of the owner's piece of each line.
    std::vector<std::pair<Offset, Offset>> pieces;
    const Offset end_line = shape_.crossing ? shape_.count : share_start(shape_.count, owner + 1);
    for (Offset line = shape_.crossing ? 0 : share_start(shape_.count, owner); line < end_line; ++line) {
      const Offset start = all_.starts[line];
      const Offset length = all_.starts[line + 1] - start;
      pieces.emplace_back(start + (shape_.crossing ? share_start(length, owner) : 0),
                          start + (shape_.crossing ? share_start(length, owner + 1) : length));
    }
    const Index step = shape_.strided ? 1 : shape_.length;
    for (Index k = 0; k < shape_.length; k += step) {
      for (const auto& [start, end] : pieces) {
        for (Offset at = start + k; at < std::min(end, start + k + step); ++at) all_.rows[at] = next++;
      }
    }
    if (owner != rank()) continue;
    first_block_row_ = first;
    block_rows_ = static_cast<Index>(next - first);
  }
}

// Each block row is diagonally dominant until its rows are exchanged, so that any of them make a line.
void LineSystem::fill_pool() {
  const int size = shape_.block_size;
  pool_rows_ = std::min<Offset>(size <= 4 ? 32749 : size <= 16 ? 2039 : 127, std::ssize(all_.rows));
  for (const Band band : bands)
    pool_[int(band)] = problems::random_vector(Index(pool_rows_ * size * size), 1 + int(band));
  std::vector<int> pivot_column(size);
  for (Offset row = 0; row < pool_rows_; ++row) {
    std::iota(pivot_column.begin(), pivot_column.end(), 0);
    for (int i = size - 1; shape_.pivot && i > 0; --i)
      std::swap(pivot_column[i], pivot_column[int(problems::uniform(row * size + i) * (i + 1))]);
    Scalar* diagonal = &pool_[int(Band::diagonal)][row * size * size];
    for (int i = 0; i < size; ++i) {
      Scalar sum = 0;
      for (const Band band : bands) {
        for (int j = 0; j < size; ++j) sum += std::fabs(block(band, row)[i + j * size]);
      }
      diagonal[i + i * size] = 0;
      diagonal[i + pivot_column[i] * size] = 0.1 + sum;
    }
  }
}

const Scalar* LineSystem::block(Band band, Offset block_row) const {
  return &pool_[int(band)][block_row % pool_rows_ * shape_.block_size * shape_.block_size];
}

Offset LineSystem::coupled(Band band, Offset k, Offset length) const {
  const Offset place = k + int(band) - int(Band::diagonal);
  if (place >= 0 && place < length) return place;
  // Shorter rings would have two blocks in one place of the matrix, so they are left open.
  return shape_.periodic && length > 2 ? (place + length) % length : -1;
}

Lines LineSystem::lines() const {
  const Offset first = share_start(shape_.count, rank());
  const Offset end = share_start(shape_.count, rank() + 1);
  Lines own;
  own.rows.reserve(all_.starts[end] - all_.starts[first]);
  for (Offset line = first; line < end; ++line) {
    own.rows.insert(own.rows.end(), all_[line].begin(), all_[line].end());
    own.end_line(coupled(Band::lower, 0, std::ssize(all_[line])) >= 0);
  }
  return own;
}

Case LineSystem::empty_case(const char* work) const {
  Offset blocks = 0;
  for (Offset line = 0; line < all_.count(); ++line) {
    const Offset length = std::ssize(all_[line]);
    blocks += 3 * length - (coupled(Band::lower, 0, length) < 0 ? 2 : 0);
  }
  return {work, name_, std::ssize(all_.rows) * shape_.block_size, blocks * shape_.block_size * shape_.block_size};
}

double LineSystem::matrix_bytes() const {
  return 3.0 * sizeof(Scalar) * double(all_.rows.size()) * shape_.block_size * shape_.block_size;
}

double LineSystem::solve_traffic() const {
  return matrix_bytes() + 2.0 * sizeof(Scalar) * double(all_.rows.size()) * shape_.block_size;
}

Array<Scalar> LineSystem::blocks(Device& device, Band band) const {
  std::vector<Scalar> period = pool_[int(band)];
  std::rotate(period.begin(), period.begin() + (block(band, first_block_row_) - block(band, 0)), period.end());
  Array<Scalar> array(device, "sheaf::bench::blocks", std::size_t(block_rows_) * shape_.block_size * shape_.block_size);
  repeat(device, array, period);
  return array;
}

std::vector<Scalar> LineSystem::first_of_b(Offset entries) const {
  std::vector<Scalar> b(entries);
  for (Offset k = 0; k < entries; ++k) b[k] = b_entry(first_block_row_ * shape_.block_size + k);
  return b;
}

Array<Scalar> LineSystem::right_hand_side(Device& device) const {
  Array<Scalar> array(device, "sheaf::bench::b", std::size_t(block_rows_) * shape_.block_size);
  repeat(device, array, first_of_b(b_period));
  return array;
}

Rows LineSystem::assemble() const {
  const int size = shape_.block_size;
  narrow(Offset{3} * block_rows_ * size * size, "entries of one rank's matrix");
  // For each of this rank's block rows, the block columns of its bands, or -1.
  std::vector<std::array<std::pair<Offset, Band>, 3>> columns(block_rows_);
  for (Offset line = 0; line < all_.count(); ++line) {
    const std::span<const Offset> rows = all_[line];
    for (Offset k = 0; k < std::ssize(rows); ++k) {
      const Offset own = rows[k] - first_block_row_;
      if (own < 0 || own >= block_rows_) continue;
      for (const Band band : bands) {
        const Offset place = coupled(band, k, std::ssize(rows));
        columns[own][int(band)] = {place < 0 ? -1 : rows[place], band};
      }
      std::ranges::sort(columns[own]);
    }
  }
  Csr local;
  local.columns = Index(all_.rows.size() * size);
  local.column_indices.reserve(std::size_t{3} * block_rows_ * size * size);
  local.values.reserve(local.column_indices.capacity());
  for (Index row = 0; row < block_rows_ * size; ++row) {
    for (const auto& [column, band] : columns[row / size]) {
      const Scalar* values = block(band, first_block_row_ + row / size) + row % size;
      for (int j = 0; column >= 0 && j < size; ++j) local.add(Index(column * size + j), values[Offset{j} * size]);
    }
    local.end_row();
  }
  return {std::move(local), block_rows_ * size, Index(first_block_row_ * size), size};
}

double LineSystem::error_ratio(std::span<const Scalar> x, bool transposed) const {
  const int size = shape_.block_size;
  const Offset most = std::clamp<Offset>((1 << 20) / (Offset{shape_.length} * size * size), 2, 64);
  const Offset samples = std::min(all_.count(), most);
  double worst = std::ranges::all_of(x, [](Scalar value) { return std::isfinite(value); }) ? 0 : INFINITY;
  for (Offset sample = 0; sample < samples; ++sample) {
    const std::span<const Offset> rows = all_[sample * (all_.count() - 1) / std::max<Offset>(1, samples - 1)];
    std::vector<Scalar> solution(rows.size() * size);
    std::vector<Scalar> residual(solution.size());
    std::vector<Scalar> scale(solution.size());
    for (Offset at = 0; at < std::ssize(solution); ++at) {
      const Offset own = (rows[at / size] - first_block_row_) * size + at % size;
      if (own >= 0 && own < std::ssize(x)) solution[at] = x[own];
      residual[at] = b_entry(own + first_block_row_ * size);
    }
    world().sum(solution);
    for (Offset k = 0; k < std::ssize(rows); ++k) {
      for (const Band band : bands) {
        const Offset place = coupled(band, k, std::ssize(rows));
        const Scalar* values = block(band, rows[k]);
        for (int entry = 0; place >= 0 && entry < size * size; ++entry) {
          Offset row = k * size + entry % size;
          Offset column = place * size + entry / size;
          if (transposed) std::swap(row, column);
          residual[row] -= values[entry] * solution[column];
          scale[row] += std::fabs(values[entry] * solution[column]);
        }
      }
    }
    const double rounding = 32 * (size + 2) * PETSC_MACHINE_EPSILON * std::ranges::max(scale);
    for (const Scalar rest : residual) worst = std::max(worst, std::fabs(rest) / rounding);
  }
  return world().largest_magnitude(worst);
}

}  // namespace sheaf::bench
