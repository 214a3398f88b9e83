#include "kernels/backend/host_threads.hpp"
#include "kernels/backend/loops.hpp"
#ifndef SHEAF_FOR_GPU
#include "kernels/backend/pack.hpp"
#endif
#include "solvers/krylov/factor_kernels.hpp"

namespace sheaf::krylov {
namespace {

/// Each worker takes whole blocks. The scalars of one member are `lanes` apart.
template <class Workers>
SHEAF_INLINE void invert_blocks(const Workers& workers, const FactorPattern& pattern, const RowRange* ranges,
                                const Scalar* values, Scalar* factors, Offset lanes) {
  dense::share(workers, pattern.rows, [&](int first) {
    if (ranges[first].first != first) return;
    const int size = ranges[first].count;
    const auto at = [&](int i, int j) -> Scalar& { return factors[(j * pattern.rows + first + i) * lanes]; };
    for (int i = 0; i < size; ++i) {
      for (int j = 0; j < size; ++j) at(i, j) = 0;
      for (Index k = pattern.starts[first + i]; k < pattern.starts[first + i + 1]; ++k) {
        const FactorEntry entry = pattern.entries[k];
        const int j = entry.column - first;
        if (j >= 0 && j < size && entry.source >= 0) at(i, j) = values[entry.source * lanes];
      }
    }
    invert_block(size, at);
  });
}

/// A GPU's compiler would add up a pointer's offsets again at each use.
template <class T>
SHEAF_INLINE T* settled(T* pointer) {
#ifdef SHEAF_FOR_GPU
  return gpu::in_register(pointer);
#else
  return pointer;
#endif
}

template <class V, class Workers>
SHEAF_INLINE void make_pack(const Workers& workers, const FactorWork& work, const FactorPack& pack, V* buffer) {
  const FactorRun run = work.runs[pack.run];
  const Index* starts = settled(work.indices + run.first_index);
  const FactorPattern pattern{run.rows, starts, settled(starts + run.rows + 1),
                              settled(work.entries + run.first_entry)};
  Scalar* first_value = settled(work.values + run.first_value + pack.number * run.values_per_pack);
  Scalar* first_factor = settled(work.factors + run.place.first_factor + pack.number * run.factors_per_pack);
  V* values = reinterpret_cast<V*>(first_value);
  V* factors = reinterpret_cast<V*>(first_factor);
  V* weights = settled(values + run.stored);
  const Scheme& scheme = work.scheme;
  if (scheme.has_triangles()) {
    factor_triangles<Workers, V>(workers, scheme, pattern, values, factors, weights, {buffer, run.buffer_mask});
  }
  for (int lane = 0; scheme.preconditioner == Preconditioner::block_jacobi && lane < run.lanes; ++lane) {
    invert_blocks(workers, pattern, work.ranges + run.place.first_item, first_value + lane, first_factor + lane,
                  run.lanes);
  }
  dense::share(workers, scheme.equilibrate ? run.rows : 0, [&](int i) {
    V largest = 0;
    for (Index k = starts[i]; k < starts[i + 1]; ++k) {
      const Index source = pattern.entries[k].source;
      if (source >= 0) largest = dense::larger(largest, dense::magnitude(values[source]));
    }
    factors[run.place.size + i] = row_scale(largest);
    if (scheme.preconditioner == Preconditioner::none) weights[i] = row_scale(largest);
  });
}

#ifdef SHEAF_FOR_GPU

constexpr int members_per_team = 2;

struct LaneGroup {
  static constexpr bool is_serial = false;
  const gpu::Team& team;
  SHEAF_TEAM_INLINE int rank() const { return team.rank() % gpu::lanes; }
  SHEAF_TEAM_INLINE static int size() { return gpu::lanes; }
  SHEAF_TEAM_INLINE void barrier() const { team.lane_barrier(); }
};

/// Rows are mostly shorter than the group, so an unrolled loop would spend its time on choosing where to start.
template <class Body>
SHEAF_TEAM_INLINE void share(const LaneGroup& workers, int count, const Body& body) {
  SHEAF_UNROLL_BY(1)
  for (int i = workers.rank(); i < count; i += gpu::lanes) body(i);
}

struct MakeFactors {
  FactorWork work;
  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const int local = team.rank() / gpu::lanes;
    const Index index = team.index() * members_per_team + local;
    if (index >= work.pack_count) return;
    make_pack(LaneGroup{team}, work, work.packs[index], team.scratch() + Offset{local} * work.largest_buffer);
  }
};

}  // namespace

void make_factors(Gpu /*tag*/, Device& device, const FactorWork& work) {
  constexpr int threads = members_per_team * gpu::lanes;
  gpu::launch_teams<threads, 1024 / threads>(
      device, "sheaf::batch::factor",
      {divide_up(work.pack_count, members_per_team), threads, sizeof(Scalar) * members_per_team * work.largest_buffer},
      MakeFactors{work});
}

#else

}  // namespace

void make_factors(Cpu /*tag*/, Device& /*device*/, const FactorWork& work) {
  constexpr Offset values_per_task = 65536;
  const Offset grain = 1 + values_per_task * work.pack_count / (work.value_count + 1);
  for_each_range("sheaf::batch::factor", work.pack_count, grain, [&](Offset begin, Offset end) {
    std::vector<Pack> packs(work.largest_buffer);
    std::vector<Scalar> scalars(work.largest_buffer);
    for (const FactorPack& pack : std::span(work.packs + begin, work.packs + end)) {
      work.runs[pack.run].lanes > 1 ? make_pack(dense::Serial{}, work, pack, packs.data())
                                    : make_pack(dense::Serial{}, work, pack, scalars.data());
    }
  });
}

#endif

}  // namespace sheaf::krylov
