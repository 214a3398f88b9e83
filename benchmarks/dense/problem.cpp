#include "benchmarks/dense/problem.hpp"

#include <algorithm>

#include "benchmarks/problems.hpp"
#include "benchmarks/repeat.hpp"

namespace sheaf::bench {
namespace {

constexpr Offset most_distinct = 4096;

void copy(Device& device, const Matrices& from, const Matrices& to) {
  if (to.exists()) device.copy(to.data(), from.data(), to.memory.bytes());
}

}  // namespace

Problem::Problem(Device& device, const Task& task, Layout layout, Offset distinct_entries)
    : device(device),
      task(task),
      pivots(device, "sheaf::bench::pivots", task.has_pivots() ? task.count * task.size : 0),
      status(device, "sheaf::bench::status", task.count) {
  const int pack_width = layout.register_bytes > 0
                             ? std::max(1, layout.register_bytes / task.type.bytes)
                             : task.type.visit([&]<class T>() { return dense::compact_width<T>(device); });
  const auto allocate = [&](int rows, Columns kind, bool is_compact) {
    const int columns = kind == Columns::all ? task.size : int(kind == Columns::one);
    const int width = is_compact ? pack_width : 1;
    narrow(Offset{rows} * columns * width, "entries spanned by one member");
    const std::size_t bytes = round_up<Offset>(task.count, width) * rows * columns * task.type.bytes;
    return Matrices{{device, "sheaf::bench::matrices", bytes}, task.count, rows, columns, width};
  };
  const WorkTraits& traits = task.traits();
  const bool copies = task.work == Work::pack || task.work == Work::unpack;
  const bool is_compact = copies ? task.work == Work::unpack : layout.is_compact;
  a = allocate(task.stored_rows(), Columns::all, is_compact);
  factors = allocate(a.rows, traits.factoring != Factoring::never ? Columns::all : Columns::none, is_compact);
  b = allocate(task.size, traits.b, is_compact);
  x = allocate(task.size, traits.solves ? traits.b : Columns::none, is_compact);
  c = allocate(task.size, traits.c, is_compact != copies);

  const Offset wanted = std::clamp<Offset>(distinct_entries / a.entries(), 3, most_distinct);
  distinct_ = round_up<Offset>(std::min(wanted, task.count), a.width);
  fill(a, distinct_, [&](Offset member, int i, int j) {
    return a_entry(member, task.is_band() ? i + j - task.bands.lower - task.bands.upper : i, j);
  });
  fill(b, distinct_, [&](Offset member, int i, int j) { return b_entry(member, i, j); });
}

void Problem::reset() const {
  copy(device, a, factors);
  copy(device, b, x);
  wipe(device, c.memory);
  wipe(device, pivots);
  repeat(device, status, std::vector<Index>(most_distinct, 0));
}

void Problem::restore() const {
  if (task.traits().factoring == Factoring::timed) copy(device, a, factors);
  copy(device, b, x);
}

Entry Problem::random_entry(int input, Offset member, int i, int j) const {
  const std::uint64_t key = (((member % distinct_ * task.size + j) * task.size + i) * 2 + input) * 2;
  const auto part = [&](int which) {
    const double value = 2 * problems::uniform(key + which) - 1;
    return task.type.is_single() ? double(float(value)) : value;
  };
  return {part(0), task.type.is_complex ? part(1) : 0};
}

Entry Problem::a_entry(Offset member, int i, int j) const {
  if (task.is_band() && (i < 0 || i >= task.size || i - j > task.bands.lower || j - i > task.bands.upper)) return 0;
  if (task.work == Work::trsm && i < j) return 0;
  if (task.work == Work::cholesky && i < j) return std::conj(random_entry(0, member, j, i));
  const Entry value = random_entry(0, member, i, j);
  const bool dominant =
      task.dominant || task.work == Work::lu_nopivot || task.work == Work::cholesky || task.work == Work::trsm;
  if (i != j || !dominant) return value;
  const int row_entries = task.is_band() ? task.bands.lower + task.bands.upper + 1 : task.size;
  return float(value.real() + 2 * row_entries);
}

Entry Problem::b_entry(Offset member, int i, int j) const { return random_entry(1, member, i, j); }

void Problem::fill(const Matrices& matrices, Offset members,
                   const std::function<Entry(Offset, int, int)>& entry) const {
  const auto fill_as = [&]<class Real>(std::vector<Real> parts) {
    parts.reserve(members * matrices.entries() * task.type.bytes / sizeof(Real));
    for (Offset first = 0; first < members; first += matrices.width) {
      for (int j = 0; j < matrices.columns; ++j) {
        for (int i = 0; i < matrices.rows; ++i) {
          for (int lane = 0; lane < matrices.width; ++lane) {
            const Entry value = entry(first + lane, i, j);
            parts.push_back(Real(value.real()));
            if (task.type.is_complex) parts.push_back(Real(value.imag()));
          }
        }
      }
    }
    repeat(device, matrices.memory, parts);
  };
  task.type.is_single() ? fill_as(std::vector<float>()) : fill_as(std::vector<double>());
}

std::vector<Entry> Problem::download(const Matrices& matrices, Offset member) const {
  if (!matrices.exists()) return {};
  const auto download_as = [&]<class Real>(std::vector<Real> pack) {
    const int parts = task.type.is_complex ? 2 : 1;
    pack.resize(matrices.entries() * matrices.width * parts);
    device.transfer(pack.data(), matrices.data<Real>() + member / matrices.width * pack.size(),
                    pack.size() * sizeof(Real));
    std::vector<Entry> entries(matrices.entries());
    for (Offset k = 0; k < matrices.entries(); ++k) {
      const Real* at = &pack[(k * matrices.width + member % matrices.width) * parts];
      entries[k] = Entry(at[0], parts == 2 ? at[1] : 0);
    }
    return entries;
  };
  return task.type.is_single() ? download_as(std::vector<float>()) : download_as(std::vector<double>());
}

}  // namespace sheaf::bench
