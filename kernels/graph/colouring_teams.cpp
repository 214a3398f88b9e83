// The serial greedy colouring, computed in parallel: each vertex waits for the colours of its lower neighbours.
//
// A group of lanes has one task, which is a run of vertices with a lane each, or one vertex whose edges they share.
// Teams take tasks in order, so whatever a lane waits for has started. A lane waits only in loops in which its whole
// group votes.
//
// The waits are longest on grids and bands, whose colours repeat. So the start of a graph is coloured first, and if it
// ends in a cycle, that is continued as a guess. Checking a guess takes no waits; all before its first fault is exact.
#include <algorithm>
#include <cmath>

#include "kernels/backend/atomics.hpp"
#include "kernels/backend/bits.hpp"
#include "kernels/backend/tickets.hpp"
#include "kernels/graph/colouring_kernels.hpp"

namespace sheaf {
namespace gpu {
namespace {

using Mask = std::uint64_t;
constexpr int mask_bits = 64;
/// A bit for each lane.
using LaneMask = std::conditional_t<(lanes > 32), Mask, unsigned>;

constexpr Index uncoloured = -1;
constexpr int walk_threads = 128;
constexpr int walk_groups = walk_threads / lanes;
/// Of scratch, for each group.
constexpr int group_words = 512;
constexpr int word_bits = 32;

/// One lane's progress through the lower neighbours of a vertex. Those from `near_first` on are likely to be coloured
/// last, so it only notes them on the way.
class Scan {
 public:
  struct Share {
    Index first_list = 0;
    Index list_step = 1;
    Index first_item = 0;
    Index item_step = 1;
  };

  SHEAF_TEAM_INLINE Scan(const Neighbours& graph, Index vertex, Index near_first, Share share)
      : graph_(graph),
        vertex_(vertex),
        near_first_(near_first),
        share_(share),
        list_(share.first_list),
        lists_(graph.list_count(vertex)) {}

  /// After a complete scan.
  SHEAF_TEAM_INLINE void restart() { list_ = share_.first_list; }

  /// Passes colours of far neighbours to `mark`, until one has none yet, which is then awaited. True if all are done.
  template <class Mark>
  SHEAF_TEAM_INLINE bool read_far(const Index* colours, const Mark& mark) {
    while (awaited_ < 0) {
      if (left_ > 0) {
        read_batch(colours, mark);
        continue;
      }
      if (list_ >= lists_) return true;
      const Neighbours::List list = graph_.list(vertex_, list_);
      list_ += share_.list_step;
      items_ = list.first;
      next_ = share_.first_item;
      left_ = static_cast<Index>(list.last - list.first) - next_;
    }
    return false;
  }

  /// Waits with the other lanes until read_far() can go on in one of them. Nearly all groups are here at any time, so
  /// each instruction in this loop slows the few that have work.
  template <class Mark>
  SHEAF_TEAM_INLINE void await_far(const Team& team, const Index* colours, const Mark& mark) {
    Index colour = uncoloured;
    const Index* const place = awaited_ >= 0 ? colours + awaited_ : nullptr;
    do {
      if (place != nullptr) colour = load_published(place);
    } while (!team.any_lane(colour != uncoloured));
    if (colour == uncoloured) return;
    mark(colour);
    awaited_ = -1;
  }
  SHEAF_TEAM_INLINE bool awaits_far() const { return awaited_ >= 0; }

  /// Takes the next near neighbour's colour, if there is one. Free of branches, as a chain takes it at every step.
  SHEAF_TEAM_INLINE Index read_near(const Index* near_colours) {
    const Index seen = load_published(near_colours + lowest_bit(near_ != 0 ? near_ : 1));
    const Index colour = near_ != 0 ? seen : uncoloured;
    near_ &= near_ - (colour != uncoloured ? 1 : 0);
    return colour;
  }
  SHEAF_TEAM_INLINE bool has_near() const { return near_ != 0; }

 private:
  /// Loads that are in flight together.
  static constexpr int batch = 4;

  template <class Mark>
  SHEAF_TEAM_INLINE void read_batch(const Index* colours, const Mark& mark) {
    const Index step = share_.item_step;
    Index neighbours[batch];
    Index found[batch];
    SHEAF_UNROLL
    for (int k = 0; k < batch; ++k) neighbours[k] = k * step < left_ ? items_[next_ + k * step] : vertex_;
    SHEAF_UNROLL
    for (int k = 0; k < batch; ++k)
      found[k] = neighbours[k] < near_first_ ? load_published(colours + neighbours[k]) : 0;
    SHEAF_UNROLL
    for (int k = 0; k < batch; ++k) {
      if (neighbours[k] >= vertex_) {
        left_ = 0;
        return;
      }
      next_ += step;
      left_ -= step;
      if (neighbours[k] >= near_first_) {
        near_ |= LaneMask{1} << (neighbours[k] - near_first_);
      } else if (found[k] == uncoloured) {
        awaited_ = neighbours[k];
        return;
      } else {
        mark(found[k]);
      }
    }
  }

  const Neighbours& graph_;
  Index vertex_;
  Index near_first_;
  Share share_;
  Index list_;
  Index lists_;
  const Index* items_ = nullptr;
  Index next_ = 0;
  Index left_ = 0;
  Index awaited_ = -1;
  LaneMask near_ = 0;
};

/// A lane notes Words * mask_bits colours at a time. A vertex that finds them all taken looks again for the next.
template <int Words>
struct Walk {
  Neighbours graph;
  const Index* task_starts;
  Index tasks;
  unsigned* tickets;
  Index* colours;
  /// Null unless `colours` holds guesses. Then they stay, and this is lowered to each vertex whose guess is wrong.
  Index* first_fault;

  SHEAF_TEAM_INLINE void settle(Index vertex, Index colour) const {
    if (first_fault == nullptr) {
      publish(colours + vertex, colour);
    } else if (colours[vertex] != colour && vertex < load_published(first_fault)) {
      lower_atomically(first_fault, vertex);
    }
  }

  SHEAF_TEAM_INLINE void operator()(const Team& team) const {
    auto* const scratch = reinterpret_cast<unsigned*>(team.scratch());
    if (team.rank() == 0) scratch[0] = take_ticket(tickets, team.count());
    team.barrier();
    const int group = team.rank() / lanes;
    const Offset task = Offset{scratch[0]} * walk_groups + group;
    if (task >= tasks) return;
    const Index first = task_starts[task];
    if (first_fault != nullptr && team.any_lane(first > load_published(first_fault))) return;
    const Index count = task_starts[task + 1] - first;
    unsigned* const own = scratch + 1 + Offset{group} * group_words;
    if (count == 1) {
      colour_together(team, first, own);
    } else {
      colour_run(team, first, count, reinterpret_cast<Index*>(own));
    }
  }

  /// Colours pass between the lanes through scratch, which is several times as fast as memory.
  SHEAF_TEAM_INLINE void colour_run(const Team& team, Index first, Index count, Index* run_colours) const {
    const int lane = team.rank() % lanes;
    bool waits = lane < count;
    const Index vertex = first + (waits ? lane : 0);
    run_colours[lane] = first_fault == nullptr ? uncoloured : colours[vertex];
    team.lane_barrier();
    Scan scan(graph, vertex, first, {});
    Index lowest = 0;
    Mask taken[Words] = {};
    // Ignores colours outside the masks, and `uncoloured`.
    const auto mark = [&](Index colour) {
      const auto place = static_cast<unsigned>(colour - lowest);
      SHEAF_UNROLL
      for (unsigned k = 0; k < Words; ++k) taken[k] |= place / mask_bits == k ? Mask{1} << place % mask_bits : 0;
    };
    while (true) {
      bool may_choose = waits && scan.read_far(colours, mark);
      Index colour = uncoloured;
      bool advanced = false;
      do {
        const Index seen = scan.read_near(run_colours);
        team.lane_barrier();
        mark(seen);
        const bool chooses = may_choose && !scan.has_near();
        colour = uncoloured;
        SHEAF_UNROLL
        for (int k = Words - 1; k >= 0; --k) {
          colour = ~taken[k] != 0 ? lowest + k * mask_bits + lowest_bit(~taken[k]) : colour;
        }
        if (chooses && first_fault == nullptr) {
          publish(run_colours + lane, colour);
          publish(colours + vertex, colour);
        }
        may_choose = may_choose && !chooses;
        advanced = chooses || seen != uncoloured;
        team.lane_barrier();
      } while (team.any_lane(advanced));
      const bool has_all = waits && !scan.awaits_far() && !scan.has_near();
      if (has_all && colour != uncoloured) {
        if (first_fault != nullptr) settle(vertex, colour);
        waits = false;
      }
      const bool found_none = has_all && waits;
      if (found_none) {
        lowest += Words * mask_bits;
        SHEAF_UNROLL
        for (Mask& word : taken) word = 0;
        scan.restart();
      }
      if (!team.any_lane(waits)) return;
      if (!team.any_lane(found_none)) scan.await_far(team, colours, mark);
    }
  }

  SHEAF_TEAM_INLINE void colour_together(const Team& team, Index vertex, unsigned* taken) const {
    const int lane = team.rank() % lanes;
    const Index near_first = vertex < lanes ? 0 : vertex - lanes;
    Scan scan(graph, vertex, near_first,
              graph.list_count(vertex) < lanes ? Scan::Share{0, 1, lane, lanes} : Scan::Share{lane, lanes, 0, 1});
    for (Index lowest = 0;; lowest += group_words * word_bits, scan.restart()) {
      for (int k = lane; k < group_words; k += lanes) taken[k] = 0;
      team.lane_barrier();
      const auto mark = [&](Index colour) {
        const auto place = static_cast<unsigned>(colour - lowest);
        if (place < group_words * word_bits) set_bits_atomically(taken[place / word_bits], 1U << place % word_bits);
      };
      while (team.any_lane(!scan.read_far(colours, mark))) scan.await_far(team, colours, mark);
      while (team.any_lane(scan.has_near())) mark(scan.read_near(colours + near_first));
      team.lane_barrier();
      for (int k = lane; k < group_words; k += lanes) {
        const unsigned free = ~taken[k];
        if (!team.any_lane(free != 0)) continue;
        if (team.largest_lane<lanes>(free != 0 ? 1 : 0, lane) == lane) {
          settle(vertex, lowest + k * word_bits + lowest_bit(free));
        }
        return;
      }
    }
  }
};

/// Says where tasks start.
struct TaskRule {
  /// A lane does not take a longer list alone.
  static constexpr Index longest_list = 256;
  Neighbours graph;
  ColouringMethod method;
  Offset most_items;

  SHEAF_INLINE bool shares_edges(Index vertex) const {
    if (method != ColouringMethod::automatic) return method == ColouringMethod::edges;
    Offset items = 0;
    for (Index k = 0; k < graph.list_count(vertex); ++k) {
      const Neighbours::List list = graph.list(vertex, k);
      items += list.last - list.first;
      if (items > most_items || list.last - list.first > longest_list) return true;
    }
    return false;
  }
  SHEAF_INLINE bool starts_task(Index vertex) const {
    return vertex % lanes == 0 || shares_edges(vertex) || shares_edges(vertex - 1);
  }
};

/// The shortest period of a sequence, by Knuth, Morris and Pratt's table.
Index period_of(const std::vector<Index>& items) {
  std::vector<Index> border(items.size());
  for (std::size_t k = 1; k < items.size(); ++k) {
    Index length = border[k - 1];
    while (length > 0 && items[k] != items[length]) length = border[length - 1];
    border[k] = length + (items[k] == items[length] ? 1 : 0);
  }
  return static_cast<Index>(items.size()) - border.back();
}

/// Its launches are public for nvcc, which allows no lambda in a private member.
class Walker {
 public:
  Walker(Device& device, const Neighbours& graph, double mean_degree, ColouringMethod method, Index* colours)
      : device_(device),
        rule_{graph, method, static_cast<Offset>(std::clamp(4 * mean_degree, 64.0, 8192.0))},
        // A vertex seldom needs more colours than a typical row has entries.
        expects_few_((graph.distance == 1 ? mean_degree : 2 * std::sqrt(mean_degree)) < mask_bits),
        colours_(colours) {}

  /// How far back the neighbours of a typical vertex go.
  Index reach() const {
    constexpr int samples = 64;
    const Array<Index> reaches(device_, "sheaf::colouring::reach", samples);
    Index* const found = reaches.data();
    const Neighbours graph = rule_.graph;
    for_each(
        device_, "sheaf::colouring::reach", samples, SHEAF_LAMBDA(Offset sample) {
          // A prime divisor keeps samples off the edges of a grid.
          const auto vertex = static_cast<Index>(graph.vertices * (sample + 1) / (samples + 3));
          Index lowest = vertex;
          for (Index k = 0; k < graph.list_count(vertex) && k < 2; ++k) {
            const Neighbours::List list = graph.list(vertex, k);
            if (list.first != list.last && *list.first < lowest) lowest = *list.first;
          }
          found[sample] = vertex - lowest;
        });
    std::vector<Index> sorted = reaches.to_host();
    std::sort(sorted.begin(), sorted.end());
    return sorted[samples / 2];
  }

  /// Colours the vertices from `first` to before `end`, once those before them have their colours.
  void colour(Index first, Index end) const {
    Index* const rest = colours_ + first;
    for_each(
        device_, "sheaf::colouring::clear", end - first, SHEAF_LAMBDA(Offset k) { rest[k] = uncoloured; });
    walk(first, end, nullptr);
  }

  /// Continues a cycle that the last `length` colours before `first` show, if any. Returns how many colours are exact.
  Index guess(Index first, Index length) const {
    std::vector<Index> last(length);
    device_.transfer(last.data(), colours_ + first - length, length * sizeof(Index));
    const Index period = period_of(last);
    if (period > length - length / 4) return first;
    const Index end = rule_.graph.vertices;
    Index* const rest = colours_ + first;
    for_each(
        device_, "sheaf::colouring::guess", end - first,
        SHEAF_LAMBDA(Offset k) { rest[k] = rest[static_cast<Index>(k) % period - period]; });
    const Array<Index> first_fault(device_, "sheaf::colouring::first_fault", std::vector{end});
    walk(first, end, first_fault.data());
    return first_fault.to_host()[0];
  }

  void walk(Index first, Index end, Index* first_fault) const {
    const Index count = end - first;
    const Array<Index> task_numbers(device_, "sheaf::colouring::task_numbers", std::size_t(count) + 1);
    const Array<unsigned> ticket_counter(device_, "sheaf::colouring::tickets", 1);
    Index* const numbers = task_numbers.data();
    unsigned* const tickets = ticket_counter.data();
    const TaskRule rule = rule_;
    for_each(
        device_, "sheaf::colouring::mark_tasks", count, SHEAF_LAMBDA(Offset k) {
          numbers[k] = k == 0 || rule.starts_task(static_cast<Index>(first + k)) ? 1 : 0;
          if (k == 0) *tickets = 0;
        });
    const Index tasks = count_to_starts(Gpu{}, device_, numbers, count, "tasks");
    const Array<Index> task_starts(device_, "sheaf::colouring::tasks", std::size_t(tasks) + 1);
    Index* const starts = task_starts.data();
    for_each(
        device_, "sheaf::colouring::list_tasks", Offset{count} + 1, SHEAF_LAMBDA(Offset k) {
          if (k == count || numbers[k + 1] > numbers[k]) starts[numbers[k]] = static_cast<Index>(first + k);
        });
    const TeamShape shape{divide_up(tasks, walk_groups), walk_threads,
                          (1 + walk_groups * group_words) * sizeof(unsigned)};
    const char* const label = "sheaf::colouring::walk";
    if (expects_few_) {
      launch_teams<walk_threads, 12>(device_, label, shape,
                                     Walk<1>{rule.graph, starts, tasks, tickets, colours_, first_fault});
    } else {
      launch_teams<walk_threads, 8>(device_, label, shape,
                                    Walk<4>{rule.graph, starts, tasks, tickets, colours_, first_fault});
    }
  }

 private:
  Device& device_;
  TaskRule rule_;
  bool expects_few_;
  Index* colours_;
};

}  // namespace
}  // namespace gpu

void colour_in_order(Gpu /*tag*/, Device& device, const Neighbours& graph, double mean_degree, ColouringMethod method,
                     Index* colours) {
  const gpu::Walker walker(device, graph, mean_degree, method, colours);
  // A cycle is seldom longer than two reaches, and starts within the first.
  const Offset shown = std::max<Offset>(Offset{4} * walker.reach(), 128);
  const Offset start = shown + shown / 4;
  Index exact = 0;
  if (start < graph.vertices / 3) {
    walker.colour(0, static_cast<Index>(start));
    exact = walker.guess(static_cast<Index>(start), static_cast<Index>(shown));
  }
  if (exact < graph.vertices) walker.colour(exact, graph.vertices);
}

}  // namespace sheaf
