#include "plugin/coupling.hpp"

#include <cmath>
#include <random>

namespace sheaf::plugin {

bool couples_members(const Communicator& ranks, const Members& members, Vec input, Vec output,
                     const std::function<void()>& apply) {
  // Members are numbered across ranks, with the spanning ones first.
  const Offset own = members.count() - members.spanning;
  const std::vector<Offset> counts = ranks.gather({&own, 1});
  Offset earlier = 0;
  for (int rank = 0; rank < ranks.rank(); ++rank) earlier += counts[rank];

  std::minstd_rand random;
  std::vector<bool> is_silent(members.rows.size());
  // The first two trials part every member from its neighbours, and the others part those further apart.
  for (int trial = 0; trial < 4; ++trial) {
    Scalar* values = nullptr;
    check(VecGetArray(input, &values));
    for (Index member = 0; member < members.count(); ++member) {
      const Offset number = member < members.spanning ? member : member + earlier;
      const bool silent = (trial < 2 ? number + trial : number >> (trial - 1)) % 2 == 0;
      for (const Index row : members.rows_of(member)) {
        is_silent[row] = silent;
        values[row] = silent ? 0 : 1 + Scalar(random() % 1024);
      }
    }
    check(VecRestoreArray(input, &values));
    apply();
    const Scalar* result = nullptr;
    bool leaked = false;
    check(VecGetArrayRead(output, &result));
    // NaN and infinity come from a bad member or a failed factorisation, whatever the input.
    for (std::size_t row = 0; row < is_silent.size(); ++row) {
      leaked = leaked || (is_silent[row] && result[row] != 0 && std::isfinite(result[row]));
    }
    check(VecRestoreArrayRead(output, &result));
    if (ranks.any(leaked)) return true;
  }
  return false;
}

}  // namespace sheaf::plugin
