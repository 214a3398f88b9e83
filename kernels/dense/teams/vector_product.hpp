// A matrix times one column, with a thread for each row of the batch. The matrix is streamed once.
#pragma once

#include "kernels/dense/teams/job_list.hpp"

namespace sheaf::dense {

template <class T>
struct VectorProduct {
  using Work = Job<ProductKernel<T>, T>;
  static constexpr int threads = 128;
  JobList<Work> jobs;

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const PlacedJob<Work>& placed = jobs.of(team);
    const Work& job = placed.job;
    const Batch<T>& results = job.matrices[2].to;
    const Offset item = (team.index() - placed.first_team) * threads + team.rank();
    const Offset member = item / results.shape.rows;
    if (member >= results.count) return;
    const int row = static_cast<int>(item - member * results.shape.rows);
    multiply_tile<1, 1, true>(
        job.kernel.blend, job.matrices[0].from[member], job.matrices[1].from[member], results[member],
        [&](int) { return row; }, [](int) { return 0; });
  }

  static void start(Device& device, gpu::TeamShape shape, const JobList<Work>& list) {
    gpu::launch_teams<threads, sizeof(T) <= 8 ? 8 : 4>(device, "sheaf::dense::vector_product", shape,
                                                       VectorProduct{list});
  }

  static TeamPlan<Work> plan(const Work& job) {
    return {start, {1, threads, 0}, divide_up<Offset>(job.count() * job.matrices[2].to.shape.rows, threads)};
  }
};

}  // namespace sheaf::dense
