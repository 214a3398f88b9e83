#include "solvers/krylov/coupling.hpp"

#include <cmath>
#include <random>

#include "kernels/backend/array.hpp"
#include "mpi/without_agreement.hpp"

namespace sheaf {

bool couples_members(Device& device, const Communicator& ranks, const Members& members,
                     const LinearMap& preconditioner) {
  // Members are numbered across ranks, with the spanning ones first.
  const Offset earlier = members.all_spanning() + ranks.sum_before(members.count() - members.spanning);
  std::vector<Scalar> numbers(members.spanning);
  Offset led = 0;
  for (Index member = 0; member < members.spanning; ++member) led += members.leads(member) ? 1 : 0;
  led = ranks.sum_before(led);
  for (Index member = 0; member < members.spanning; ++member) {
    if (members.leads(member)) numbers[member] = Scalar(led++);
  }
  members.sum_spanning(ranks, numbers);

  std::vector<Scalar> probe(members.rows.size());
  Array<Scalar> input(device, "sheaf::krylov::probe", probe.size());
  const Array<Scalar> output(device, "sheaf::krylov::probe", probe.size());
  std::minstd_rand random;
  // The first two trials part every member from its neighbours, and the others part those further apart.
  for (int trial = 0; trial < 4; ++trial) {
    for (Index member = 0; member < members.count(); ++member) {
      const Offset number = member < members.spanning ? Offset(numbers[member]) : earlier + member - members.spanning;
      const bool silent = (trial < 2 ? number + trial : number >> (trial - 1)) % 2 == 0;
      for (const Index row : members.rows_of(member)) probe[row] = silent ? 0 : 1 + Scalar(random() % 1024);
    }
    input.upload(probe.data());
    without_agreement(ranks, [&] { preconditioner(input.data(), output.data()); });
    const std::vector<Scalar> result = output.to_host();
    bool leaked = false;
    // NaN and infinity come from a bad member or a failed factorisation, whatever the input.
    for (std::size_t row = 0; row < probe.size(); ++row) {
      leaked = leaked || (probe[row] == 0 && result[row] != 0 && std::isfinite(result[row]));
    }
    if (ranks.any(leaked)) return true;
  }
  return false;
}

}  // namespace sheaf
