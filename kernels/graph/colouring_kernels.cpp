#include "kernels/graph/colouring_kernels.hpp"

#include "kernels/backend/atomics.hpp"

namespace sheaf {
namespace {

/// Gives each thread the same number of entries, however long the rows are.
template <class Test>
struct TestEntries {
  static constexpr Index share = std::is_same_v<Backend, Gpu> ? 8 : 64;
  DeviceCsrView pattern;
  Index* failed;
  Test test;

  SHEAF_INLINE Index row_of(Index entry) const { return count_below(pattern.row_starts, pattern.rows, entry + 1) - 1; }

  SHEAF_INLINE void operator()(Offset task) const {
    if (load_published(failed) != 0) return;
    const auto first = static_cast<Index>(task * share);
    const Index end = pattern.entries - first < share ? pattern.entries : first + share;
    Index row = row_of(first);
    for (Index entry = first; entry < end; ++entry) {
      if (entry == pattern.row_starts[row + 1]) row = pattern.length(row + 1) > 0 ? row + 1 : row_of(entry);
      const Index column = pattern.column_indices[entry];
      if (column == row || column >= pattern.rows || test(pattern, row, column, entry)) continue;
      publish(failed, 1);
      return;
    }
  }
};

/// Whether test(pattern, row, column, entry) holds for every edge. Stops soon after one fails.
template <class Test>
bool all_edges(Device& device, const char* label, const DeviceCsrView& pattern, Test test) {
  const Array<Index> failed(device, label, std::vector<Index>{0});
  backend::for_each_task(device, label, divide_up(pattern.entries, TestEntries<Test>::share),
                         TestEntries<Test>{pattern, failed.data(), test});
  return failed.to_host()[0] == 0;
}

struct IsMirrored {
  SHEAF_INLINE bool operator()(const DeviceCsrView& pattern, Index row, Index column, Index entry) const {
    if (column < row) return true;
    // In a stencil the image is as far from its row's end as the entry is from its row's start.
    const Index guess = pattern.row_starts[column + 1] - 1 - (entry - pattern.row_starts[row]);
    if (guess >= pattern.row_starts[column] && pattern.column_indices[guess] == row) return true;
    return pattern.find(column, row) >= 0;
  }
};

/// Disjoint sets that any number of threads may join at once. A vertex's link is twice a vertex of its set, plus 1 if
/// the two differ in colour. Links lead down to the set's lowest vertex, so races do not change the outcome.
struct Sides {
  unsigned* links;

  /// The link that `link` comes to at the root. Halves the path.
  SHEAF_INLINE unsigned follow(unsigned link) const {
    while (true) {
      const unsigned up = load_published(links + link / 2);
      const unsigned over = load_published(links + up / 2);
      const unsigned shortcut = over ^ (up & 1);
      if (shortcut == up) return up ^ (link & 1);
      publish(links + link / 2, shortcut);
      link = shortcut ^ (link & 1);
    }
  }

  /// Records that the two differ. False if they are known to be alike.
  SHEAF_INLINE bool operator()(const DeviceCsrView& /*pattern*/, Index row, Index column, Index /*entry*/) const {
    // From here on, two links that must be alike.
    unsigned a = load_published(links + row);
    unsigned b = load_published(links + column) ^ 1;
    while (a != b) {
      a = follow(a);
      b = follow(b);
      if (a / 2 == b / 2) break;
      const unsigned high = a < b ? b : a;
      a = (a < b ? a : b) ^ (high & 1);
      // If another thread has linked this root meanwhile, what it was linked to must be joined too.
      b = lower_atomically(links + high / 2, a);
      if (b / 2 == high / 2) return true;
    }
    return a == b;
  }
};

/// Joins the two whatever their sides.
struct Joins {
  Sides sides;
  SHEAF_INLINE bool operator()(const DeviceCsrView& pattern, Index row, Index column, Index entry) const {
    // Nearly all edges end here, whereas their sides agree at random.
    if (load_published(sides.links + row) / 2 != load_published(sides.links + column) / 2)
      sides(pattern, row, column, entry);
    return true;
  }
};

void link_to_lowest_neighbours(Device& device, const DeviceCsrView& pattern, Sides sides) {
  const DeviceCsrView given = pattern;
  backend::for_each_task(
      device, "sheaf::colouring::link", pattern.rows, SHEAF_LAMBDA(Offset task) {
        const auto row = static_cast<Index>(task);
        const Index lowest = given.length(row) > 0 ? given.column_indices[given.row_starts[row]] : row;
        sides.links[row] = lowest < row ? 2U * lowest + 1 : 2U * row;
      });
}

void shorten_paths(Device& device, Index rows, Sides sides) {
  // Threads shorten one another's paths, so a chain takes about its logarithm in steps.
  backend::for_each_task(
      device, "sheaf::colouring::shorten", rows,
      SHEAF_LAMBDA(Offset row) { publish(sides.links + row, sides.follow(2 * row)); });
}

bool has_one_root(Device& device, Index rows, Sides sides) {
  const Array<Index> others(device, "sheaf::colouring::roots", std::vector<Index>{0});
  Index* const has_others = others.data();
  backend::for_each_task(
      device, "sheaf::colouring::roots", rows, SHEAF_LAMBDA(Offset row) {
        if (row > 0 && sides.links[row] / 2 == row) publish(has_others, 1);
      });
  return others.to_host()[0] == 0;
}

}  // namespace

bool names_lower_neighbours(Backend /*tag*/, Device& device, const DeviceCsrView& pattern) {
  return all_edges(device, "sheaf::colouring::symmetry", pattern, IsMirrored{});
}

bool colour_with_two(Backend /*tag*/, Device& device, const DeviceCsrView& pattern, Index* colours) {
  const Array<unsigned> links(device, "sheaf::colouring::links", pattern.rows);
  const Sides sides{links.data()};
  link_to_lowest_neighbours(device, pattern, sides);
  shorten_paths(device, pattern.rows, sides);
  if (!all_edges(device, "sheaf::colouring::join", pattern, sides)) return false;
  backend::for_each_task(
      device, "sheaf::colouring::sides", pattern.rows,
      SHEAF_LAMBDA(Offset row) { colours[row] = static_cast<Index>(sides.follow(2 * row) & 1); });
  return true;
}

bool is_connected(Backend /*tag*/, Device& device, const DeviceCsrView& pattern) {
  const Array<unsigned> links(device, "sheaf::colouring::links", pattern.rows);
  const Sides sides{links.data()};
  link_to_lowest_neighbours(device, pattern, sides);
  if (has_one_root(device, pattern.rows, sides)) return true;
  shorten_paths(device, pattern.rows, sides);
  all_edges(device, "sheaf::colouring::join", pattern, Joins{sides});
  return has_one_root(device, pattern.rows, sides);
}

Index longest_row(Backend tag, Device& device, const DeviceCsrView& pattern) {
  const Array<Index> lengths(device, "sheaf::colouring::lengths", pattern.rows);
  Index* const length = lengths.data();
  const DeviceCsrView given = pattern;
  backend::for_each(
      device, "sheaf::colouring::lengths", pattern.rows,
      SHEAF_LAMBDA(Offset row) { length[row] = given.length(static_cast<Index>(row)); });
  return largest_key(tag, device, length, pattern.rows);
}

}  // namespace sheaf
