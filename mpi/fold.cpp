#include "mpi/fold.hpp"

#include <algorithm>
#include <ranges>

#include "mpi/exchange.hpp"

namespace sheaf {
namespace {

/// From all ranks down, as many on each rank. A group of one has nobody to meet.
std::vector<Pairing> halve(const Communicator& ranks) {
  std::vector<Pairing> pairings;
  const int rank = ranks.rank();
  int first = 0;
  int end = ranks.size();
  for (int largest = ranks.size(); largest > 1; largest = divide_up(largest, 2)) {
    Pairing& pairing = pairings.emplace_back();
    if (end - first == 1) continue;
    const int half = divide_up(end - first, 2);
    const int middle = first + half;
    pairing.is_lower = rank < middle;
    if (pairing.is_lower) {
      pairing.source = std::min(rank + half, end - 1);
      if (rank + half < end) pairing.targets[0] = rank + half;
      end = middle;
    } else {
      pairing.source = pairing.targets[0] = rank - half;
      if (rank == end - 1 && rank - half + 1 < middle) pairing.targets[1] = middle - 1;
      first = middle;
    }
  }
  return pairings;
}

}  // namespace

Words fold(const Communicator& ranks, Words own, const Merge& merge) {
  ranks.together([&] {
    const std::vector<Pairing> pairings = halve(ranks);
    for (const Pairing& pairing : std::views::reverse(pairings)) {
      Messages messages;
      for (const int target : pairing.targets) {
        if (target != MPI_PROC_NULL) messages[target] = own;
      }
      messages = exchange_messages(ranks, std::move(messages));
      if (pairing.source == MPI_PROC_NULL) continue;
      const Words& other = messages[pairing.source];
      own = pairing.is_lower ? merge(own, other, pairing) : merge(other, own, pairing);
    }
  });
  return own;
}

Words lowest_words(const Communicator& ranks, Words own) {
  return fold(ranks, std::move(own), [](const Words& lower, const Words& upper, const Pairing& /*pairing*/) {
    return lower.empty() || (!upper.empty() && upper < lower) ? upper : lower;
  });
}

}  // namespace sheaf
