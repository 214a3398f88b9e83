// How a few lanes share the products of one row.
#pragma once

#include <cmath>

#include "kernels/backend/bits.hpp"
#include "kernels/backend/team.hpp"
#include "kernels/product/workspace.hpp"

namespace sheaf::product {

/// Both are powers of two, from 2 to the lanes. A crew has a row of the left factor. Each of its strands takes one
/// entry of that at a time, and spreads over the row of the right factor that the entry leads to.
struct CrewShape {
  int lanes = gpu::lanes;
  int strand_lanes = gpu::lanes;

  SHEAF_INLINE int strands() const { return lanes >> lowest_bit(unsigned(strand_lanes)); }
  /// How many entries of the left factor it looks at together.
  SHEAF_INLINE int batch() const { return 2 * lanes; }
  /// What walk_products() needs room for.
  SHEAF_INLINE int leads() const { return batch() + 2; }
};

/// The strands that suit rows of this mean length: they cover most rows in one step, or else waste few lanes.
inline int strand_lanes_for(double length) {
  const auto covering = static_cast<int>(std::bit_ceil(unsigned(std::clamp<double>(std::ceil(length), 2, gpu::lanes))));
  return length >= 0.7 * covering ? covering : std::max(covering / 4, std::min(covering, 4));
}

/// As with a team's lane operations, the lanes of all crews must call together.
class Crew {
 public:
  SHEAF_TEAM_INLINE Crew(const gpu::Team& team, int lanes)
      : team(team), lanes(lanes), lane(team.rank() & (lanes - 1)) {}

  /// Among the team's crews.
  SHEAF_TEAM_INLINE int index() const { return team.rank() >> lowest_bit(unsigned(lanes)); }
  SHEAF_TEAM_INLINE int per_team() const { return team.size() >> lowest_bit(unsigned(lanes)); }
  /// Among all of the launch.
  SHEAF_TEAM_INLINE Offset number() const { return Offset{team.index()} * per_team() + index(); }

  SHEAF_TEAM_INLINE gpu::LaneSet lanes_where(bool condition) const {
    const gpu::LaneSet all = team.lanes_where(condition) >> (team.rank() % gpu::lanes - lane);
    return all & ((gpu::LaneSet{2} << (lanes - 1)) - 1);
  }
  /// Numbers the lanes where the condition holds, from `count` on, and adds them to it.
  SHEAF_TEAM_INLINE int enlist(bool condition, int& count) const {
    const gpu::LaneSet set = lanes_where(condition);
    const int place = count + bit_count(set & ((gpu::LaneSet{1} << lane) - 1));
    count += bit_count(set);
    return place;
  }
  /// The sum over the lanes before this one.
  template <class T>
  SHEAF_TEAM_INLINE T scan(T value, T& total) const {
    T sum = value;
    for (int distance = 1; distance < lanes; distance *= 2) {
      const T earlier = from((lane - distance) & (lanes - 1), sum);
      if (lane >= distance) sum += earlier;
    }
    total = from(lanes - 1, sum);
    return sum - value;
  }
  template <class T>
  SHEAF_TEAM_INLINE T sum(T value) const {
    for (int distance = 1; distance < lanes; distance *= 2) value += team.shuffle_xor(value, distance);
    return value;
  }
  template <class T>
  SHEAF_TEAM_INLINE T from(int other, T value) const {
    return team.shuffle(value, other, lanes);
  }

  const gpu::Team& team;
  const int lanes;
  const int lane;
};

/// An array in the team's scratch. Arithmetic on this is cheaper than on a pointer.
template <class T>
struct InScratch {
  int byte;

  SHEAF_TEAM_INLINE T& operator()(const Crew& crew, int i = 0) const {
    return *reinterpret_cast<T*>(reinterpret_cast<char*>(crew.team.scratch()) + (byte + i * int{sizeof(T)}));
  }
  /// What follows its first `count` items.
  template <class Next = T>
  SHEAF_INLINE InScratch<Next> after(int count) const {
    return {byte + count * int{sizeof(T)}};
  }
};

/// One lane's share of a step: an item of the row that `lead` stands for.
template <class Lead>
struct Step {
  Lead lead;
  Index offset;
  SHEAF_INLINE bool is_live() const { return offset < lead.length; }
};

/// Visits every product of a row that has `entries` on the left. lead_of(k) gives a Lead, whose `length` counts the
/// items that entry k leads to; `leads` has room for the shape's leads(). All lanes call visit(steps) together, with
/// Steps steps each, so that their loads overlap. Within a step, a strand's items are of one row. The order is fixed.
/// visit() returns false to end the crew's walk after this batch.
template <int Steps, class Lead, class LeadOf, class Visit>
SHEAF_TEAM_INLINE void walk_products(const Crew& crew, int strand_lanes, Index entries, InScratch<Lead> leads,
                                     const LeadOf& lead_of, const Visit& visit) {
  constexpr int size = sizeof(Lead);
  const CrewShape shape{crew.lanes, strand_lanes};
  const int skip = gpu::in_register(shape.strands() * size);
  const int within = gpu::in_register(crew.lane & (strand_lanes - 1));
  for (Index left = entries; crew.team.any_lane(left > 0); left -= left > 0 ? shape.batch() : 0) {
    Lead found[2] = {};
    SHEAF_UNROLL
    for (int i = 0; i < 2; ++i) {
      if (i * crew.lanes + crew.lane < left) found[i] = lead_of(entries - left + i * crew.lanes + crew.lane);
    }
    int count = 0;
    SHEAF_UNROLL
    for (const Lead& lead : found) {
      const int place = crew.enlist(lead.length > 0, count);
      if (lead.length > 0) leads(crew, place) = lead;
    }
    // A strand that has finished stays on an empty one.
    if (crew.lane == 0) leads(crew, count) = {};
    crew.team.lane_barrier();
    const int end = leads.byte + count * size;
    int next = lesser(leads.byte + (crew.lane >> lowest_bit(unsigned(strand_lanes))) * size, end);
    Index passed = 0;
    while (crew.team.any_lane(next < end)) {
      Step<Lead> steps[Steps];
      SHEAF_UNROLL
      for (Step<Lead>& step : steps) {
        step = {InScratch<Lead>{next}(crew), passed + within};
        passed += strand_lanes;
        if (passed >= step.lead.length) {
          next = lesser(next + skip, end);
          passed = 0;
        }
      }
      if (!visit(steps)) {
        left = 0;
        next = end;
      }
    }
    crew.team.lane_barrier();
  }
}

/// Each lane gives 32 bits that stand for the numbers from 32 `word` on. Shares out the set ones, in the order of the
/// lanes, by body(is_live, place, number), which all lanes call together. Returns how many they are.
template <class Body>
SHEAF_TEAM_INLINE Index for_each_bit(const Crew& crew, Index word, unsigned bits, const Body& body) {
  Index total = 0;
  const Index before = crew.scan(bit_count(bits), total);
  for (Index first = 0; crew.team.any_lane(first < total); first += crew.lanes) {
    const Index place = first + crew.lane;
    int owner = 0;
    for (int distance = crew.lanes / 2; distance > 0; distance /= 2) {
      if (crew.from(owner + distance, before) <= place) owner += distance;
    }
    int skipped = place - crew.from(owner, before);
    const unsigned owned = crew.from(owner, bits);
    int bit = 0;
    SHEAF_UNROLL
    for (int span = 16; span > 0; span /= 2) {
      const int below = bit_count((owned >> bit) & ((1U << span) - 1));
      if (below <= skipped) {
        skipped -= below;
        bit += span;
      }
    }
    body(place < total, place, crew.from(owner, word) * 32 + bit);
  }
  return total;
}

inline constexpr Index longest_walk = 4096;

/// The most entries of a left factor that one crew may take, without much outlasting all the others.
inline Index fair_walk(const Device& device, Index entries) {
  return std::clamp(entries / (8 * device.properties().processors), 64, longest_walk);
}

/// Teams for some crews: as large as their scratch allows, unless that would leave processors idle.
inline gpu::TeamShape teams_for(const Device& device, Offset crews, int lanes, std::size_t bytes_each) {
  constexpr std::size_t usual_scratch = 20 << 10;
  int threads = 256;
  while (threads > gpu::lanes && (threads / lanes * bytes_each > usual_scratch ||
                                  crews * lanes < Offset{threads} * device.properties().processors))
    threads /= 2;
  return {divide_up<Offset>(crews, threads / lanes), threads, threads / lanes * bytes_each};
}

}  // namespace sheaf::product
