#include "mpi/halo_pattern.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/backend/error.hpp"

namespace sheaf {

HaloPattern::HaloPattern(const Communicator& ranks, Index owned, std::span<const Offset> ghosts)
    : ranks_(ranks), ghost_count_(static_cast<Index>(ghosts.size())) {
  const Offset own = owned;
  std::vector<Offset> ends = ranks.gather({&own, 1});
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  first_owned_ = ends[ranks.rank()] - owned;

  std::vector<int> wanted(ranks.size());
  ranks.together([&] {
    for (Index k = 0; k < ghost_count_; ++k) {
      const int owner = static_cast<int>(std::ranges::upper_bound(ends, ghosts[k]) - ends.begin());
      if (ghosts[k] < 0 || owner == ranks.size() || owner == ranks.rank() || (k > 0 && ghosts[k] <= ghosts[k - 1])) {
        throw Error(Error::Cause::bad_input,
                    "ghost column " + std::to_string(ghosts[k]) + " is out of order or belongs to no other rank");
      }
      if (wanted[owner]++ == 0) owners_.push_back({owner, k, 0});
      ++owners_.back().count;
    }
  });
  if (ranks.size() == 1) return;

  std::vector<int> offered(ranks.size());
  MPI_Alltoall(wanted.data(), 1, MPI_INT, offered.data(), 1, MPI_INT, ranks.get());
  Index total = 0;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (offered[rank] > 0) users_.push_back({rank, total, offered[rank]});
    total += offered[rank];
  }
  requests_.resize(owners_.size() + users_.size());
  std::vector<Offset> asked(ghosts.begin(), ghosts.end());
  std::vector<Offset> global_exports(total);
  start(Direction::to_owners, global_exports.data(), asked.data());
  finish();
  for (const Offset entry : global_exports) exports_.push_back(static_cast<Index>(entry - first_owned_));
}

void HaloPattern::start(Direction direction, void* export_buffer, void* ghost_buffer, Index width) {
  static_assert(sizeof(Scalar) == sizeof(Offset));
  const bool to_ghosts = direction == Direction::to_ghosts;
  auto* incoming = static_cast<Offset*>(to_ghosts ? ghost_buffer : export_buffer);
  auto* outgoing = static_cast<Offset*>(to_ghosts ? export_buffer : ghost_buffer);
  MPI_Request* request = requests_.data();
  for (const Neighbour& from : to_ghosts ? owners_ : users_) {
    MPI_Irecv(incoming + Offset{from.first} * width, from.count * width, MPI_INT64_T, from.rank, 0, ranks_.get(),
              request++);
  }
  for (const Neighbour& to : to_ghosts ? users_ : owners_) {
    MPI_Isend(outgoing + Offset{to.first} * width, to.count * width, MPI_INT64_T, to.rank, 0, ranks_.get(), request++);
  }
}

void HaloPattern::finish() {
  if (!requests_.empty()) MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
}

std::vector<Offset> HaloPattern::labels_of_ghosts(const std::function<Offset(Index owned_entry)>& label) {
  std::vector<Offset> exported(exports_.size());
  std::ranges::transform(exports_, exported.begin(), label);
  std::vector<Offset> labels(ghost_count_);
  start(Direction::to_ghosts, exported.data(), labels.data());
  finish();
  return labels;
}

}  // namespace sheaf
