#include "solvers/krylov/pack_solve.hpp"

#include "solvers/krylov/methods.hpp"
#include "solvers/krylov/pack_space.hpp"
#include "solvers/krylov/solve.hpp"

namespace sheaf::krylov {
namespace {

template <class T>
auto lane_of(const T& value, [[maybe_unused]] int lane) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else {
    return value[lane];
  }
}

template <class Real, class At>
SHEAF_INLINE Real from_lanes(const At& at) {
  if constexpr (std::is_same_v<Real, Pack>) {
    return Real(at);
  } else {
    return at(0);
  }
}

/// Calls move(lanes in use, bits of those to skip, place of a lane's row i among the columns).
template <int Lanes, class Move>
SHEAF_INLINE void with_places(const PackJob& job, const Members& members, Offset leading, unsigned skipped,
                              const Move& move) {
  const Offset rows = job.pattern->rows();
  if (job.first_row >= 0 && skipped == 0) {
    const Offset first = job.first_row + job.columns[0] * leading;
    return move(Lanes, 0, [first, rows](Offset lane, Offset i) { return first + lane * rows + i; });
  }
  std::array<const Index*, Lanes> own_rows{};
  std::array<Offset, Lanes> firsts{};
  for (int lane = 0; lane < job.count; ++lane) {
    own_rows[lane] = members.rows_of(job.members[lane]).data();
    firsts[lane] = job.columns[lane] * leading;
  }
  move(job.count, skipped, [&](int lane, Index i) { return firsts[lane] + own_rows[lane][i]; });
}

template <class Method, class Real>
unsigned solve_lanes(Method method, const PackContext& context, const PackJob& job, std::vector<Real>& work) {
  using Space = PackSpace<Method, Real>;
  constexpr int lanes = sizeof(Real) / sizeof(Scalar);
  const SolveTask& task = context.task;
  const KrylovSettings settings = task.settings;
  const Columns& columns = task.columns;
  const Index rows = job.pattern->rows();
  method.fit(rows);
  work.resize(std::max<std::size_t>(work.size(), Space::work_size(method, rows)));
  const PackOperators<Real> operators{*job.pattern, reinterpret_cast<const Real*>(job.values),
                                      reinterpret_cast<const Real*>(job.factors), job.place, context.tables};
  Space space(method, context.scheme, operators, job.values_end, work.data(),
              job.may_give_up && job.count == pack_lanes);

  for (int which = settings.use_guess ? x : b; which <= b; ++which) {
    const Scalar* from = which == b ? columns.b : columns.x;
    const auto fetch = [&](int count, unsigned /*skipped*/, const auto& place_of) __attribute__((always_inline)) {
      for (Index i = 0; i < rows; ++i) {
        space.vector(which)[i] = from_lanes<Real>([&](int lane) __attribute__((always_inline)) {
          return lane < count ? from[place_of(lane, i)] : 0;
        });
      }
    };
    with_places<lanes>(job, context.members, which == b ? columns.b_leading : columns.x_leading, 0, fetch);
  }
  const auto tolerance = [&](int lane) { return task.tolerance(job.members[std::min(lane, job.count - 1)]); };
  space.state().prepare(
      task, task.tolerances != nullptr ? from_lanes<Real>(tolerance) : Real(settings.relative_tolerance), rows);

  solve(method, space, settings);

  unsigned given_up = 0;
  for (int lane = 0; any_lane(space.gave_up()) && lane < job.count; ++lane) {
    given_up |= unsigned{lane_of(space.gave_up(), lane)} << lane;
  }
  const auto store = [&](int count, unsigned skipped, const auto& place_of) __attribute__((always_inline)) {
    for (Index i = 0; i < rows; ++i) {
      const Real solution = space.vector(x)[i];
      for (int lane = 0; lane < count; ++lane) {
        if ((skipped >> lane & 1) == 0) columns.x[place_of(lane, i)] = lane_of(solution, lane);
      }
    }
  };
  with_places<lanes>(job, context.members, columns.x_leading, given_up, store);

  const auto& state = space.state();
  const Real norms = residual_norm(state);
  for (int lane = 0; lane < job.count; ++lane) {
    if ((given_up >> lane & 1) != 0) continue;
    task.results[Offset{job.columns[lane]} * task.members + job.members[lane]] = {
        lane_of(norms, lane), static_cast<int>(lane_of(state.iterations, lane)),
        static_cast<Outcome>(static_cast<int>(lane_of(state.outcome, lane)))};
  }
  return given_up;
}

}  // namespace

template <class Method>
unsigned solve_pack(const Method& method, const PackContext& context, const PackJob& job, PackWork& work) {
  return job.lanes > 1 ? solve_lanes(method, context, job, work.packs)
                       : solve_lanes(method, context, job, work.scalars);
}

template unsigned solve_pack(const Cg&, const PackContext&, const PackJob&, PackWork&);
template unsigned solve_pack(const Bicgstab&, const PackContext&, const PackJob&, PackWork&);
template unsigned solve_pack(const Gmres&, const PackContext&, const PackJob&, PackWork&);
template unsigned solve_pack(const Idr<few_shadows>&, const PackContext&, const PackJob&, PackWork&);
template unsigned solve_pack(const Idr<max_shadows>&, const PackContext&, const PackJob&, PackWork&);

}  // namespace sheaf::krylov
