// The shapes of register_lu.hpp that are compiled. Doubles, which the plugin uses, get the most.
#include "kernels/dense/teams/register_lu.hpp"

#include "kernels/dense/teams/special.hpp"

namespace sheaf::dense {
namespace {

template <class T, int Size, int Threads>
using Wide = RegisterLu<T, Size, gpu::lanes, Threads / gpu::lanes>;
template <int Size, int Lanes>
using Narrow = RegisterLu<double, Size, Lanes>;

}  // namespace

template <class T>
std::optional<TeamPlan<Job<LuKernel, T>>> plan_special(const Device& device, const Job<LuKernel, T>& job,
                                                       const std::optional<Launch>& wish) {
  std::optional<TeamPlan<Job<LuKernel, T>>> plan;
  if constexpr (std::is_same_v<T, double>) {
    plan = plan_first_of<Narrow<3, 1>, Narrow<4, 1>, Narrow<5, 1>, Narrow<6, 2>, Narrow<8, 4>, Narrow<10, 4>,
                         Narrow<12, 4>, Narrow<16, 8>, Narrow<16, 16>, Narrow<20, 8>, Narrow<24, 8>, Narrow<24, 32>,
                         Narrow<32, 16>, Narrow<32, 32>, Wide<T, 40, 64>, Wide<T, 56, 64>, Wide<T, 48, 128>,
                         Wide<T, 56, 128>, Wide<T, 64, 128>, Wide<T, 80, 128>, Wide<T, 96, 256>, Wide<T, 104, 256>,
                         Wide<T, 128, 256>, Wide<T, 144, 256>, Wide<T, 144, 512>, Wide<T, 160, 256>>(job, wish);
  } else {
    plan = plan_first_of<RegisterLu<T, 4, 1>, RegisterLu<T, 8, 4>, RegisterLu<T, 16, 16>, Wide<T, 32, 64>,
                         Wide<T, 64, 256>, Wide<T, sizeof(T) <= 8 ? 128 : 96, 256>>(job, wish);
  }
  return plan && plan->scratch_bytes <= device.properties().scratch_bytes ? plan : std::nullopt;
}

#define SHEAF_INSTANTIATE(T)                                                                              \
  template std::optional<TeamPlan<Job<LuKernel, T>>> plan_special(const Device&, const Job<LuKernel, T>&, \
                                                                  const std::optional<Launch>&)
SHEAF_INSTANTIATE(float);
SHEAF_INSTANTIATE(double);
SHEAF_INSTANTIATE(Complex<float>);
SHEAF_INSTANTIATE(Complex<double>);

}  // namespace sheaf::dense
