#include "kernels/backend/loops.hpp"
#include "solvers/direct/member_factors.hpp"

namespace sheaf {
namespace {

struct IsNonzero {
  const Index* numbers;
  SHEAF_INLINE std::array<Scalar, 1> operator()(Offset k) const { return {Scalar(numbers[k] != 0)}; }
};

}  // namespace

std::function<bool(const Index*, Offset)> make_any_nonzero(Backend /*tag*/, Device& device) {
  return [reducer = std::make_shared<backend::Reducer>(device)](const Index* numbers, Offset count) {
    return reducer->reduce<1, Sum>("sheaf::direct::failures", count, IsNonzero{numbers})[0] > 0;
  };
}

}  // namespace sheaf
