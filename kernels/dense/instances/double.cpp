#include "kernels/dense/run.hpp"

SHEAF_INSTANTIATE_JOBS(sheaf::dense::Jobs<double>);

#ifndef SHEAF_FOR_GPU
namespace sheaf::dense {
SHEAF_SHARED_CPU_CODE();
}
#endif
