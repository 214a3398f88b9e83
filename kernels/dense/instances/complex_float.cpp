#include "kernels/dense/run.hpp"

SHEAF_INSTANTIATE_JOBS(sheaf::dense::Jobs<sheaf::dense::Complex<float>>);
