#include "mpi/exchange.hpp"

#include <algorithm>
#include <array>

#include "kernels/backend/error.hpp"
#include "mpi/deferred_error.hpp"
#include "mpi/tags.hpp"

namespace sheaf {
namespace {

struct Notice {
  int rank;
  int length;
};

/// Collective. Tells each rank of the messages that await it, by the non-blocking consensus of Hoefler, Siebert and
/// Lumsdaine: a rank enters the barrier once all its notices have been taken, and takes others' until all have entered.
template <class Take>
void announce(const Communicator& ranks, std::span<const Notice> notices, std::span<MPI_Request> requests,
              const Take& take) {
  MPI_Request* request = requests.data();
  for (const Notice& notice : notices) {
    MPI_Issend(&notice.length, 1, MPI_INT, notice.rank, tags::message_length, ranks.get(), request++);
  }
  MPI_Request barrier = MPI_REQUEST_NULL;
  for (int are_taken = 0, is_over = 0; is_over == 0;) {
    int has_arrived = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, tags::message_length, ranks.get(), &has_arrived, &status);
    if (has_arrived != 0) {
      Notice notice{status.MPI_SOURCE, 0};
      MPI_Recv(&notice.length, 1, MPI_INT, notice.rank, tags::message_length, ranks.get(), MPI_STATUS_IGNORE);
      take(notice);
    } else if (are_taken == 0) {
      MPI_Testall(static_cast<int>(requests.size()), requests.data(), &are_taken, MPI_STATUSES_IGNORE);
      if (are_taken != 0) MPI_Ibarrier(ranks.get(), &barrier);
    } else {
      MPI_Test(&barrier, &is_over, MPI_STATUS_IGNORE);
    }
  }
}

/// What a rank says to a keeper: its own items if the keeper lists them, and the span of those that it asks about.
enum EnquiryWord { own_first, own_end, lowest_wanted, highest_wanted };

/// To each rank that asks, the owners of the items that it names, as (rank, first, end).
Messages answer(const Messages& enquiries) {
  std::vector<Ownership::Range> listed;
  for (const auto& [rank, words] : enquiries) {
    if (words[own_first] < words[own_end]) listed.push_back({rank, words[own_first], words[own_end]});
  }
  Messages answers;
  for (const auto& [rank, words] : enquiries) {
    for (auto range = std::ranges::upper_bound(listed, words[lowest_wanted], {}, &Ownership::Range::end);
         range != listed.end() && range->first <= words[highest_wanted]; ++range) {
      std::vector<Offset>& message = answers[rank];
      message.insert(message.end(), {range->rank, range->first, range->end});
    }
  }
  return answers;
}

}  // namespace

template <class T>
MessagesOf<T> exchange_messages(const Communicator& ranks, MessagesOf<T> outgoing) {
  if (ranks.size() == 1) return outgoing;
  std::vector<Notice> notices;
  std::vector<MPI_Request> requests;
  ranks.together([&] {
    for (const auto& [rank, message] : outgoing) {
      if (rank != ranks.rank() && !message.empty())
        notices.push_back({rank, narrow(message.size(), "values in one message")});
    }
    requests.resize(notices.size());
  });
  MessagesOf<T> incoming;
  std::vector<MPI_Request> receipts;
  DeferredError error;
  announce(ranks, notices, requests, [&](const Notice& notice) {
    error.attempt([&] {
      incoming[notice.rank].resize(notice.length);
      receipts.emplace_back();
    });
  });
  error.raise(ranks);

  MPI_Datatype type = std::is_same_v<T, Scalar> ? MPI_DOUBLE : MPI_INT64_T;
  MPI_Request* request = receipts.data();
  for (auto& [rank, message] : incoming) {
    MPI_Irecv(message.data(), int(message.size()), type, rank, tags::message_content, ranks.get(), request++);
  }
  request = requests.data();
  for (const auto& [rank, length] : notices) {
    MPI_Isend(outgoing[rank].data(), length, type, rank, tags::message_content, ranks.get(), request++);
  }
  MPI_Waitall(static_cast<int>(receipts.size()), receipts.data(), MPI_STATUSES_IGNORE);
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  incoming.insert(outgoing.extract(ranks.rank()));
  return incoming;
}

template MessagesOf<Offset> exchange_messages(const Communicator&, MessagesOf<Offset>);
template MessagesOf<Scalar> exchange_messages(const Communicator&, MessagesOf<Scalar>);

Ownership::Ownership(const Communicator& ranks, Offset own_count) : ranks_(ranks) {
  const Offset first = ranks.sum_before(own_count);
  own_ = {ranks.rank(), first, first + own_count};
  std::array most{own_.end, own_count};
  ranks.maximum(most);
  total_ = most[0];
  stretch_ = std::max<Offset>(most[1], 1);
}

Ownership::Ownership(const Communicator& ranks, Offset own_count, std::span<const Offset> items)
    : Ownership(ranks, own_count) {
  look_up(items);
}

// Rank k is the keeper of the kth stretch of items, and lists its owners. So a rank has at most two keepers.
void Ownership::look_up(std::span<const Offset> items) {
  if (ranks_.size() == 1) return;
  ranks_.together([&] {
    Messages enquiries;
    const auto enquiry_about = [&](Offset item) -> std::vector<Offset>& {
      std::vector<Offset>& words = enquiries[static_cast<int>(item / stretch_)];
      if (words.empty()) words = {0, 0, total_, -1};
      return words;
    };
    for (const Offset item : items) {
      if (own_.holds(item) || item < 0 || item >= total_) continue;
      std::vector<Offset>& words = enquiry_about(item);
      words[lowest_wanted] = std::min(words[lowest_wanted], item);
      words[highest_wanted] = std::max(words[highest_wanted], item);
    }
    known_.clear();
    if (!ranks_.any(!enquiries.empty())) return;
    for (const Offset item : {own_.first, own_.end - 1}) {
      if (own_.holds(item)) std::ranges::copy(std::array{own_.first, own_.end}, enquiry_about(item).begin());
    }
    for (const auto& [keeper, words] : exchange_messages(ranks_, answer(exchange_messages(ranks_, enquiries)))) {
      for (std::size_t at = 0; at < words.size(); at += 3)
        known_.push_back({static_cast<int>(words[at]), words[at + 1], words[at + 2]});
    }
  });
}

const Ownership::Range& Ownership::range_of(Offset item) const {
  return own_.holds(item) ? own_ : *std::ranges::upper_bound(known_, item, {}, &Range::end);
}

}  // namespace sheaf
