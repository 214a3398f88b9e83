#include "kernels/dense/run.hpp"
#include "solvers/direct/jobs.hpp"

SHEAF_INSTANTIATE_JOBS(sheaf::dense::DirectJobs);
