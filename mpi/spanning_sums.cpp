#include "mpi/spanning_sums.hpp"

#include <algorithm>
#include <map>

#include "kernels/backend/error.hpp"
#include "mpi/tags.hpp"

namespace sheaf {

// A group's words are, for each member that reaches beyond it: the first row, the rows within, and all the rows.
SpanningSums::SpanningSums(const Communicator& ranks, const Members& members) : ranks_(ranks) {
  ranks.together([&] {
    std::map<Offset, Index> slot_of;
    Words own;
    for (Index member = 0; member < members.spanning; ++member) {
      const auto [first_row, rows] = members.list[member];
      slot_of[first_row] = member;
      own.insert(own.end(), {first_row, std::ssize(members.rows_of(member)), rows});
    }
    // Each member is counted by the rank that has its lowest rows.
    std::vector<bool> is_met_below(members.spanning);
    fold(ranks, std::move(own), [&](const Words& lower, const Words& upper, const Pairing& pairing) {
      Step& step = steps_.emplace_back(Step{pairing, {}, {}});
      std::map<Offset, std::array<Offset, 2>> rows_of;
      for (const Words* words : {&lower, &upper}) {
        const bool is_own = (words == &lower) == pairing.is_lower;
        for (auto at = words->begin(); at != words->end(); at += 3) {
          const Index slot = slot_of.try_emplace(at[0], narrow(slot_of.size(), "members")).first->second;
          (is_own ? step.sent_slots : step.received_slots).push_back(slot);
          rows_of[at[0]] = {rows_of[at[0]][0] + at[1], at[2]};
          if (!is_own && !pairing.is_lower && slot < members.spanning) is_met_below[slot] = true;
        }
      }
      Words merged;
      for (const auto& [first_row, rows] : rows_of) {
        if (rows[0] < rows[1]) merged.insert(merged.end(), {first_row, rows[0], rows[1]});
      }
      return merged;
    });
    slots_ = std::ssize(slot_of);
    reserve(1);
    count_ = std::ranges::count(is_met_below, false);
    ranks.sum({&count_, 1});
  });
}

void SpanningSums::reserve(int width) {
  const Offset values = narrow(slots_ * width, "sums of members that span ranks");
  buffer_.resize(std::max(3 * values, std::ssize(buffer_)));
}

void SpanningSums::add(std::span<Scalar> values, int width) {
  Scalar* const slots = buffer_.data();
  Scalar* const sent = slots + slots_ * width;
  Scalar* const received = sent + slots_ * width;
  // Only -0 leaves every number as it is.
  std::fill(std::ranges::copy(values, slots).out, sent, -0.0);
  for (const auto& [pairing, sent_slots, received_slots] : steps_) {
    Scalar* end = sent;
    for (const Offset slot : sent_slots) end = std::copy_n(slots + slot * width, width, end);
    std::array requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    if (!received_slots.empty()) {
      MPI_Irecv(received, int(received_slots.size()) * width, MPI_DOUBLE, pairing.source, tags::spanning_sums,
                ranks_.get(), &requests[2]);
    }
    for (int k = 0; k < 2; ++k) {
      if (end == sent || pairing.targets[k] == MPI_PROC_NULL) continue;
      MPI_Isend(sent, int(end - sent), MPI_DOUBLE, pairing.targets[k], tags::spanning_sums, ranks_.get(), &requests[k]);
    }
    MPI_Waitall(int(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    for (const Scalar* from = received; const Offset slot : received_slots) {
      for (int k = 0; k < width; ++k) slots[slot * width + k] += *from++;
    }
  }
  std::copy_n(slots, values.size(), values.begin());
}

}  // namespace sheaf
