#include "mpi/range_exchange.hpp"

#include "mpi/tags.hpp"

namespace sheaf {
namespace {

Index first_of(std::span<const RangeExchange::Range> ranges) { return ranges.empty() ? 0 : ranges.front().first; }

Index count_of(std::span<const RangeExchange::Range> ranges) {
  return ranges.empty() ? 0 : ranges.back().first + ranges.back().count - first_of(ranges);
}

}  // namespace

RangeExchange::RangeExchange(Communicator ranks, std::vector<Range> sent, std::vector<Range> received)
    : ranks_(std::move(ranks)),
      sent_(std::move(sent)),
      received_(std::move(received)),
      requests_(sent_.size() + received_.size()) {}

Index RangeExchange::staged_items() const { return count_of(sent_) + count_of(received_); }

void RangeExchange::start(Direction direction) {
  const std::span<const Range> from = direction == Direction::forward ? sent_ : received_;
  const std::span<const Range> to = direction == Direction::forward ? received_ : sent_;
  const auto [outgoing, incoming, width] = buffers_[static_cast<int>(direction)];
  MPI_Request* request = requests_.data();
  for (const Range& range : to) {
    MPI_Irecv(incoming + Offset{range.first - first_of(to)} * width, range.count * width, MPI_DOUBLE, range.rank,
              tags::range, ranks_.get(), request++);
  }
  for (const Range& range : from) {
    MPI_Isend(outgoing + Offset{range.first - first_of(from)} * width, range.count * width, MPI_DOUBLE, range.rank,
              tags::range, ranks_.get(), request++);
  }
}

void RangeExchange::move(Device& device, Direction direction, const Items& items,
                         const std::function<void()>& meanwhile) {
  if (is_empty()) return meanwhile();
  const std::span<const Range> from = direction == Direction::forward ? sent_ : received_;
  const std::span<const Range> to = direction == Direction::forward ? received_ : sent_;
  const int width = items.width;
  Scalar* const source = items.data + Offset{first_of(from)} * width;
  Scalar* const target = items.data + Offset{first_of(to)} * width;
  const bool is_staged = items.staging != nullptr;
  Scalar* const outgoing = is_staged ? items.staging : source;
  Scalar* const incoming = is_staged ? items.staging + Offset{count_of(from)} * width : target;

  buffers_[static_cast<int>(direction)] = {outgoing, incoming, width};
  const auto finish = [this] {
    MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
  };
  if (is_staged && !from.empty()) device.copy(outgoing, source, sizeof(Scalar) * count_of(from) * width);
  device.relay([this, direction] { start(direction); }, meanwhile, finish);
  if (is_staged && !to.empty()) device.copy(target, incoming, sizeof(Scalar) * count_of(to) * width);
}

}  // namespace sheaf
