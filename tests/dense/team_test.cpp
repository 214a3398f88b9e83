// sheaf-dense-team-tests: calls on one member from inside Kokkos kernels, by threads and by teams.
#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdio>

#include "tests/dense/member_exercise.hpp"

namespace sheaf::test {

using Policy = Kokkos::TeamPolicy<>;
using Team = dense::TeamOf<Policy::member_type>;

/// Member m has m + 1 rows.
constexpr int count = 35;

template <class V>
struct Members {
  Kokkos::View<V**, Kokkos::LayoutRight> room{"room", count, MemberExercise<Team, V>::room_for(count)};
  Kokkos::View<Index**, Kokkos::LayoutRight> pivots{"pivots", count, count};
  /// For each member, the threads that ran its checks and passed them, and a line that failed.
  Kokkos::View<int*> passes{"passes", count};
  Kokkos::View<int*> failed_line{"failed line", count};

  template <class Workers>
  KOKKOS_FUNCTION void exercise(const Workers& workers, int m) const {
    const int line = MemberExercise<Workers, V>(workers, m + 1, m, &room(m, 0), &pivots(m, 0)).run();
    if (line == 0) Kokkos::atomic_add(&passes(m), 1);
    if (line != 0) failed_line(m) = line;
  }

  bool report(const char* what, int threads) const {
    const auto passed = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), passes);
    const auto lines = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), failed_line);
    for (int m = 0; m < count; ++m) {
      if (passed(m) == threads) continue;
      std::printf("FAILED: %s (%d for each member), size %d, member_exercise.hpp:%d\n", what, threads, m + 1, lines(m));
      return false;
    }
    std::printf("passed: %s (%d for each member)\n", what, threads);
    return true;
  }
};

template <class V>
struct ByThreads : Members<V> {
  KOKKOS_FUNCTION void operator()(int m) const { this->exercise(dense::Serial{}, m); }
};

template <class V>
struct ByTeams : Members<V> {
  KOKKOS_FUNCTION void operator()(const Policy::member_type& member) const {
    this->exercise(Team(member), member.league_rank());
  }
};

template <class V>
bool passes_by_threads(const char* what) {
  const ByThreads<V> work;
  Kokkos::parallel_for(what, count, work);
  return work.report(what, 1);
}

template <class V>
bool passes_by_teams(const char* what) {
  bool passed = true;
  for (const int threads : {1, 2, 3, 4, 32, 50, 128}) {
    const ByTeams<V> work;
    if (threads > Policy(count, 1).team_size_max(work, Kokkos::ParallelForTag())) break;
    Kokkos::parallel_for(what, Policy(count, threads), work);
    passed = work.report(what, threads) && passed;
  }
  return passed;
}

}  // namespace sheaf::test

int main(int argc, char** argv) {
  using namespace sheaf::test;
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const bool passed[]{passes_by_threads<Kokkos::complex<double>>("complex double in threads"),
                      passes_by_teams<double>("double in teams"),
                      passes_by_teams<Kokkos::complex<float>>("complex float in teams")};
  return std::ranges::count(passed, false) == 0 ? 0 : 1;
}
