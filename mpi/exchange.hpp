// Messages between any ranks, for setting things up. Nothing here holds or sends an entry for each rank.
#pragma once

#include <map>

#include "mpi/communicator.hpp"

namespace sheaf {

/// By the rank at the other end.
template <class T>
using MessagesOf = std::map<int, std::vector<T>>;
using Messages = MessagesOf<Offset>;

/// Collective. Returns the messages for this rank, leaving out empty ones from others. T is Offset or Scalar.
template <class T>
MessagesOf<T> exchange_messages(const Communicator& ranks, MessagesOf<T> outgoing);

/// Which rank has which items, when each has the next few. A rank knows only of the items that it has looked up.
class Ownership {
 public:
  struct Range {
    int rank;
    Offset first;
    Offset end;

    bool holds(Offset item) const { return item >= first && item < end; }
  };

  /// Collective.
  Ownership(const Communicator& ranks, Offset own_count);
  /// Collective. Also looks `items` up.
  Ownership(const Communicator& ranks, Offset own_count, std::span<const Offset> items);

  /// Collective. Forgets the items looked up before, and ignores those out of range.
  void look_up(std::span<const Offset> items);

  Offset total() const { return total_; }
  const Range& own() const { return own_; }
  Offset first() const { return own_.first; }
  /// For an item that is this rank's, or has been looked up.
  const Range& range_of(Offset item) const;
  int owner(Offset item) const { return range_of(item).rank; }

 private:
  Communicator ranks_;
  Range own_{};
  Offset total_ = 0;
  /// The most items of any rank.
  Offset stretch_ = 1;
  /// Ascending.
  std::vector<Range> known_;
};

}  // namespace sheaf
