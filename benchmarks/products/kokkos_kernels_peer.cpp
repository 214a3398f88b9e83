// Kokkos Kernels' sparse product, as its library has it compiled for the host.
#include <Kokkos_Core.hpp>
// These need the one above.
#include <KokkosKernels_Handle.hpp>
#include <KokkosSparse_spgemm.hpp>

#include "benchmarks/products/peers.hpp"

namespace sheaf::bench {
namespace {

using Space = Kokkos::DefaultHostExecutionSpace;
template <class T, class... Traits>
using View = Kokkos::View<T*, Kokkos::LayoutLeft, Kokkos::Device<Space, Kokkos::HostSpace>, Traits...>;
template <class T>
using Borrowed = View<const T, Kokkos::MemoryUnmanaged>;

struct Square {
  KokkosKernels::Experimental::KokkosKernelsHandle<Index, Index, Scalar, Space, Kokkos::HostSpace, Kokkos::HostSpace>
      handle;
  View<Index> starts;
  View<Index> columns;
  View<Scalar> values;

  explicit Square(const DeviceCsrView& a) : starts("starts", a.rows + 1) {
    const Borrowed<Index> a_starts(a.row_starts, a.rows + 1);
    const Borrowed<Index> a_columns(a.column_indices, a.entries);
    handle.create_spgemm_handle(KokkosSparse::SPGEMM_KK);
    KokkosSparse::Experimental::spgemm_symbolic(&handle, a.rows, a.rows, a.rows, a_starts, a_columns, false, a_starts,
                                                a_columns, false, starts);
    const std::size_t entries = handle.get_spgemm_handle()->get_c_nnz();
    columns = View<Index>(Kokkos::ViewAllocateWithoutInitializing("columns"), entries);
    values = View<Scalar>(Kokkos::ViewAllocateWithoutInitializing("values"), entries);
    compute_values(a);
  }

  void compute_values(const DeviceCsrView& a) {
    const Borrowed<Index> a_starts(a.row_starts, a.rows + 1);
    const Borrowed<Index> a_columns(a.column_indices, a.entries);
    const Borrowed<Scalar> a_values(a.values, a.entries);
    KokkosSparse::Experimental::spgemm_numeric(&handle, a.rows, a.rows, a.rows, a_starts, a_columns, a_values, false,
                                               a_starts, a_columns, a_values, false, starts, columns, values);
  }

  DeviceCsrView view() const {
    const Index rows = static_cast<Index>(starts.extent(0)) - 1;
    return {rows, rows, static_cast<Index>(columns.extent(0)), starts.data(), columns.data(), values.data()};
  }
};

}  // namespace

SquaringPeer kokkos_kernels_square() {
  const auto last = std::make_shared<std::unique_ptr<Square>>();
  return {[=] { last->reset(); }, [=](const DeviceCsrView& a) { *last = std::make_unique<Square>(a); },
          [=](const DeviceCsrView& a) { (*last)->compute_values(a); }, [=] { return (*last)->view(); }};
}

}  // namespace sheaf::bench
