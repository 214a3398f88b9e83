#include "solvers/krylov/device_space.hpp"
#include "solvers/krylov/methods.hpp"

namespace sheaf {

std::unique_ptr<WideSolver> make_wide_solver(Backend /*tag*/, Device& device, Communicator ranks, const Scheme& scheme,
                                             WideLayout layout) {
  return krylov::with_method<max_shadows>(scheme, [&]<class Steps>(const Steps& method) -> std::unique_ptr<WideSolver> {
    return std::make_unique<krylov::DeviceSpace<Steps>>(device, std::move(ranks), method, scheme, std::move(layout));
  });
}

}  // namespace sheaf
