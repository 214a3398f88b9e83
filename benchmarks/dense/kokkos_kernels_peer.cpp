// Kokkos Kernels' serial kernels on its SIMD vectors, in double, compiled for the same instructions as Sheaf.
#include <Kokkos_Core.hpp>
// These need the one above.
#include <KokkosBatched_Gemm_Decl.hpp>
#include <KokkosBatched_Gemm_Serial_Impl.hpp>
#include <KokkosBatched_LU_Decl.hpp>
#include <KokkosBatched_LU_Serial_Impl.hpp>
#include <KokkosBatched_Trsm_Decl.hpp>
#include <KokkosBatched_Trsm_Serial_Impl.hpp>
#include <KokkosBatched_Vector.hpp>

#include "benchmarks/dense/peers.hpp"

namespace sheaf::bench {
namespace {

namespace kk = KokkosBatched;

constexpr int width = kk::DefaultVectorLength<double, Kokkos::HostSpace>::value;
using Vector = kk::Vector<kk::SIMD<double>, width>;
using View = Kokkos::View<Vector**, Kokkos::LayoutLeft, Kokkos::HostSpace, Kokkos::MemoryUnmanaged>;

View pack_of(const Matrices& matrices, Offset pack) {
  return View(matrices.data<Vector>() + pack * matrices.entries(), matrices.rows, matrices.columns);
}

template <class Algorithm>
Call call(const Problem& problem) {
  if (problem.task.type.letter != 'd' || problem.a.width != width) return {};
  const auto of = [packs = divide_up<Offset>(problem.task.count, width)](const auto& body) {
    return Call{[=] {
      for (Offset pack = 0; pack < packs; ++pack) body(pack);
    }};
  };
  using Plain = kk::Trans::NoTranspose;
  using Gemm = kk::SerialGemm<Plain, Plain, Algorithm>;
  using Trsm = kk::SerialTrsm<kk::Side::Left, kk::Uplo::Lower, Plain, kk::Diag::NonUnit, Algorithm>;
  switch (problem.task.work) {
    case Work::gemm:
      return of([&](Offset k) {
        Gemm::invoke(1.0, pack_of(problem.a, k), pack_of(problem.b, k), 0.0, pack_of(problem.c, k));
      });
    case Work::trsm:
      return of([&](Offset k) { Trsm::invoke(1.0, pack_of(problem.a, k), pack_of(problem.x, k)); });
    case Work::lu_nopivot:
      return of([&](Offset k) { kk::SerialLU<Algorithm>::invoke(pack_of(problem.factors, k)); });
    default:
      return {};
  }
}

}  // namespace

std::vector<DensePeer> kokkos_kernels_peers() {
  return {{"Kokkos Kernels, blocked", compact_layout, call<kk::Algo::Level3::Blocked>},
          {"Kokkos Kernels, unblocked", compact_layout, call<kk::Algo::Level3::Unblocked>}};
}

}  // namespace sheaf::bench
