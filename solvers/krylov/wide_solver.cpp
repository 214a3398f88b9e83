#include "solvers/krylov/device_space.hpp"
#include "solvers/krylov/methods.hpp"

namespace sheaf {

std::unique_ptr<WideSolver> make_wide_solver(Backend /*tag*/, Device& device, Communicator ranks, const Scheme& scheme,
                                             WideLayout layout) {
  return krylov::with_method<max_shadows>(scheme, [&]<class Steps>(const Steps& method) -> std::unique_ptr<WideSolver> {
    using Wide = std::conditional_t<std::is_same_v<Steps, krylov::Cg>, krylov::WideCg, Steps>;
    return std::make_unique<krylov::DeviceSpace<Wide>>(device, std::move(ranks), Wide{method}, scheme,
                                                       std::move(layout));
  });
}

}  // namespace sheaf
