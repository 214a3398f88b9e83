#include "mpi/halo_pattern.hpp"

#include <algorithm>

#include "kernels/backend/error.hpp"
#include "mpi/exchange.hpp"
#include "mpi/ghosts.hpp"
#include "mpi/tags.hpp"

namespace sheaf {

HaloPattern::HaloPattern(const Communicator& ranks, Index owned, std::span<const Offset> ghosts)
    : ranks_(ranks), ghost_count_(static_cast<Index>(ghosts.size())) {
  const Ownership ownership(ranks, owned, ghosts);
  first_owned_ = ownership.first();
  ranks.together([&] {
    check_ghosts(ghosts, first_owned_, ownership.own().end, ownership.total());
    for (Index k = 0; k < ghost_count_; ++k) {
      const int owner = ownership.owner(ghosts[k]);
      if (owners_.empty() || owners_.back().rank != owner) owners_.push_back({owner, k, 0});
      ++owners_.back().count;
    }
    Messages wanted;
    for (const auto& [rank, first, count] : owners_) wanted[rank].assign(&ghosts[first], &ghosts[first] + count);
    for (const auto& [rank, entries] : exchange_messages(ranks, std::move(wanted))) {
      const Index end = narrow(exports_.size() + entries.size(), "entries that other ranks need");
      users_.push_back({rank, end - static_cast<Index>(entries.size()), static_cast<Index>(entries.size())});
      for (const Offset entry : entries) exports_.push_back(static_cast<Index>(entry - first_owned_));
    }
    requests_.resize(owners_.size() + users_.size());
  });
}

void HaloPattern::start(Direction direction, void* export_buffer, void* ghost_buffer, Index width) {
  static_assert(sizeof(Scalar) == sizeof(Offset));
  const bool to_ghosts = direction == Direction::to_ghosts;
  auto* incoming = static_cast<Offset*>(to_ghosts ? ghost_buffer : export_buffer);
  auto* outgoing = static_cast<Offset*>(to_ghosts ? export_buffer : ghost_buffer);
  MPI_Request* request = requests_.data();
  for (const Neighbour& from : to_ghosts ? owners_ : users_) {
    MPI_Irecv(incoming + Offset{from.first} * width, from.count * width, MPI_INT64_T, from.rank, tags::halo,
              ranks_.get(), request++);
  }
  for (const Neighbour& to : to_ghosts ? users_ : owners_) {
    MPI_Isend(outgoing + Offset{to.first} * width, to.count * width, MPI_INT64_T, to.rank, tags::halo, ranks_.get(),
              request++);
  }
}

void HaloPattern::finish() {
  if (!requests_.empty()) MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
}

std::vector<Offset> HaloPattern::labels_of_ghosts(const std::function<Offset(Index owned_entry)>& label) {
  std::vector<Offset> exported;
  std::vector<Offset> labels;
  ranks_.together([&] {
    exported.resize(exports_.size());
    std::ranges::transform(exports_, exported.begin(), label);
    labels.resize(ghost_count_);
  });
  start(Direction::to_ghosts, exported.data(), labels.data());
  finish();
  return labels;
}

}  // namespace sheaf
