// Dense and band linear algebra on one member, for use inside a kernel: by one thread, with Serial, or by a Kokkos
// team, with TeamOf. Needs no linking, allocates nothing, and takes float, double and any complex type with real() and
// imag().
#pragma once

#include "kernels/dense/member/band.hpp"
#include "kernels/dense/member/cholesky.hpp"
#include "kernels/dense/member/lu.hpp"
#include "kernels/dense/member/qr.hpp"
