// Kokkos Kernels' serial kernels on its SIMD vectors, in double, compiled for the same instructions as Sheaf.
#include <Kokkos_Core.hpp>
// These need the one above.
#include <KokkosBatched_Gemm_Decl.hpp>
#include <KokkosBatched_Gemm_Serial_Impl.hpp>
#include <KokkosBatched_Gemv_Decl.hpp>
#include <KokkosBatched_Gemv_Serial_Impl.hpp>
#include <KokkosBatched_LU_Decl.hpp>
#include <KokkosBatched_LU_Serial_Impl.hpp>
#include <KokkosBatched_Trsm_Decl.hpp>
#include <KokkosBatched_Trsm_Serial_Impl.hpp>
#include <KokkosBatched_Trsv_Decl.hpp>
#include <KokkosBatched_Trsv_Serial_Impl.hpp>
#include <KokkosBatched_Vector.hpp>

#include "benchmarks/dense/peers.hpp"
#include "benchmarks/lines/peers.hpp"

namespace sheaf::bench {
namespace {

namespace kk = KokkosBatched;

constexpr int width = kk::DefaultVectorLength<double, Kokkos::HostSpace>::value;
using Vector = kk::Vector<kk::SIMD<double>, width>;
using View = Kokkos::View<Vector**, Kokkos::LayoutLeft, Kokkos::HostSpace, Kokkos::MemoryUnmanaged>;
using Plain = kk::Trans::NoTranspose;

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

/// Block-tridiagonal LU with a line in each SIMD lane, by the sequence of calls in Ifpack2's BlockTriDiContainer.
class PackedLines {
 public:
  explicit PackedLines(const LineOperands& operands)
      : in_(operands),
        blocks_(std::size_t(packs()) * in_.length * 3 * in_.block_size * in_.block_size),
        vectors_(std::size_t(packs()) * in_.length * in_.block_size) {}

  Index packs() const { return divide_up<Index>(in_.count, width); }

  void pack_blocks(Index pack) {
    for (Index k = 0; k < in_.length; ++k) {
      const int entries = in_.block_size * in_.block_size;
      gather(pack, k, in_.blocks.lower, entries, block(pack, k, Band::lower).data());
      gather(pack, k, in_.blocks.diagonal, entries, block(pack, k, Band::diagonal).data());
      gather(pack, k, in_.blocks.upper, entries, block(pack, k, Band::upper).data());
    }
  }

  void pack_b(Index pack) {
    for (Index k = 0; k < in_.length; ++k) gather(pack, k, in_.b, in_.block_size, vector(pack, k).data());
  }

  void unpack_x(Index pack) {
    for (Index k = 0; k < in_.length; ++k) {
      const Vector* from = vector(pack, k).data();
      for (int lane = 0; lane < width; ++lane) {
        for (int i = 0; i < in_.block_size; ++i) in_.x[row(pack, lane, k) * in_.block_size + i] = from[i][lane];
      }
    }
  }

  template <class Algorithm>
  void factor(Index pack) {
    for (Index k = 0; k < in_.length; ++k) {
      const View diagonal = block(pack, k, Band::diagonal);
      kk::SerialLU<Algorithm>::invoke(diagonal);
      if (k + 1 == in_.length) break;
      const View upper = block(pack, k, Band::upper);
      const View lower = block(pack, k + 1, Band::lower);
      kk::SerialTrsm<kk::Side::Left, kk::Uplo::Lower, Plain, kk::Diag::Unit, Algorithm>::invoke(1.0, diagonal, upper);
      kk::SerialTrsm<kk::Side::Right, kk::Uplo::Upper, Plain, kk::Diag::NonUnit, Algorithm>::invoke(1.0, diagonal,
                                                                                                    lower);
      kk::SerialGemm<Plain, Plain, Algorithm>::invoke(-1.0, lower, upper, 1.0, block(pack, k + 1, Band::diagonal));
    }
  }

  template <class Algorithm>
  void solve(Index pack) {
    const auto step = [&]<class Uplo, class Diag>(Index k, Band band, Index from) {
      if (from >= 0 && from < in_.length)
        kk::SerialGemv<Plain, Algorithm>::invoke(-1.0, block(pack, k, band), vector(pack, from), 1.0, vector(pack, k));
      kk::SerialTrsv<Uplo, Plain, Diag, Algorithm>::invoke(1.0, block(pack, k, Band::diagonal), vector(pack, k));
    };
    for (Index k = 0; k < in_.length; ++k)
      step.template operator()<kk::Uplo::Lower, kk::Diag::Unit>(k, Band::lower, k - 1);
    for (Index k = in_.length - 1; k >= 0; --k)
      step.template operator()<kk::Uplo::Upper, kk::Diag::NonUnit>(k, Band::upper, k + 1);
  }

 private:
  using Column = Kokkos::View<Vector*, Kokkos::LayoutLeft, Kokkos::HostSpace, Kokkos::MemoryUnmanaged>;

  View block(Index pack, Index k, Band band) {
    const Offset number = (Offset{pack} * in_.length + k) * 3 + static_cast<int>(band);
    return View(&blocks_[number * in_.block_size * in_.block_size], in_.block_size, in_.block_size);
  }
  Column vector(Index pack, Index k) {
    return Column(&vectors_[(Offset{pack} * in_.length + k) * in_.block_size], in_.block_size);
  }
  /// Spare lanes repeat the last line.
  Offset row(Index pack, int lane, Index k) const {
    return in_.block_row(std::min(pack * width + lane, in_.count - 1), k);
  }
  void gather(Index pack, Index k, const Scalar* array, int entries, Vector* to) const {
    std::array<const Scalar*, width> from{};
    for (int lane = 0; lane < width; ++lane) from[lane] = array + row(pack, lane, k) * entries;
    for (int i = 0; i < entries; ++i) {
      for (int lane = 0; lane < width; ++lane) to[i][lane] = from[lane][i];
    }
  }

  LineOperands in_;
  std::vector<Vector> blocks_;
  std::vector<Vector> vectors_;
};

}  // namespace

std::vector<LinePeer> kokkos_kernels_line_peers(const LineOperands& operands) {
  const auto lines = std::make_shared<PackedLines>(operands);
  const auto each = [&](auto... steps) {
    return [=] {
      for (Index pack = 0; pack < lines->packs(); ++pack) (std::invoke(steps, *lines, pack), ...);
    };
  };
  const auto pack_blocks = &PackedLines::pack_blocks;
  const auto pack_b = &PackedLines::pack_b;
  const auto unpack_x = &PackedLines::unpack_x;
  std::vector<LinePeer> peers;
  const auto add = [&](const std::string& name, auto factor, auto solve) {
    peers.push_back({name, {each(pack_blocks, factor)}, {each(pack_b, solve, unpack_x)}});
    peers.push_back(
        {name + ", packed", {each(factor), each(pack_blocks)}, {each(solve), each(pack_b), each(unpack_x)}});
  };
  add("Kokkos Kernels", &PackedLines::factor<kk::Algo::Level3::Blocked>,
      &PackedLines::solve<kk::Algo::Level2::Blocked>);
  add("KK unblocked", &PackedLines::factor<kk::Algo::Level3::Unblocked>,
      &PackedLines::solve<kk::Algo::Level2::Unblocked>);
  return peers;
}

std::vector<DensePeer> kokkos_kernels_peers() {
  return {{"Kokkos Kernels, blocked", compact_layout, call<kk::Algo::Level3::Blocked>},
          {"Kokkos Kernels, unblocked", compact_layout, call<kk::Algo::Level3::Unblocked>}};
}

}  // namespace sheaf::bench
