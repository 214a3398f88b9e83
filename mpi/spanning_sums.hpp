// Sums for each member that spans ranks, when there are several and each rank lists only those that it has rows of.
#pragma once

#include "mpi/fold.hpp"
#include "mpi/members.hpp"

namespace sheaf {

/// Groups of ranks merge as in fold(), and pass on only the sums of members that reach beyond them. A batch that is cut
/// wherever a rank ends thus sends at most two members' sums in each of log2(ranks) messages, or twice that from some
/// ranks if their count is no power of 2. All of a member's ranks get the same bits.
class SpanningSums {
 public:
  /// Collective.
  SpanningSums(const Communicator& ranks, const Members& members);

  /// On all ranks together.
  Offset count() const { return count_; }
  /// Makes room for this many values of each member. There is room for one at first.
  void reserve(int width);
  /// Collective, as Communicator::sum(). `values` has `width` for each spanning member in turn.
  void add(std::span<Scalar> values, int width);

 private:
  /// A slot holds the sums of one member. This rank's members come first, and then those that it only passes on.
  struct Step {
    Pairing pairing;
    std::vector<Index> sent_slots;
    std::vector<Index> received_slots;
  };

  Communicator ranks_;
  Offset count_ = 0;
  Offset slots_ = 0;
  std::vector<Step> steps_;
  /// The slots, then a message to send and one to receive, neither of which can be longer.
  std::vector<Scalar> buffer_;
};

}  // namespace sheaf
