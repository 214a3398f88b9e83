// The memory of a product on a CPU: each thread's scratch, and rows that one stage keeps for a later one.
#pragma once

#include <atomic>
#include <cstring>
#include <exception>
#include <mutex>

#include "kernels/backend/array.hpp"
#include "kernels/backend/host_threads.hpp"

namespace sheaf::product {

/// Hands out consecutive arrays that start at cache lines. With no memory it only measures them.
class Carver {
 public:
  explicit Carver(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T>
  T* take(Offset count) {
    const std::size_t start = std::exchange(used_, used_ + round_up<std::size_t>(count * sizeof(T), 64));
    return memory_ != nullptr && count > 0 ? reinterpret_cast<T*>(memory_ + start) : nullptr;
  }
  template <class T>
  T* take_zeros(Offset count) {
    T* const array = take<T>(count);
    if (array != nullptr) std::fill_n(array, count, T{});
    return array;
  }
  std::size_t used() const { return used_; }

 private:
  std::byte* memory_;
  std::size_t used_ = 0;
};

/// Consecutive rows that one thread takes at a time.
struct Piece {
  Index number;
  Index first;
  Index end;
};

struct Pieces {
  Index first_row = 0;
  Index rows = 0;
  Index rows_in_each = 1;

  Pieces() = default;
  Pieces(Index first, Index end, int threads)
      : first_row(first), rows(end - first), rows_in_each(std::clamp(rows / (16 * threads), 1, 512)) {}

  Index count() const { return divide_up(rows, rows_in_each); }
  Piece operator[](Index number) const {
    const Index first = number * rows_in_each;
    return {number, first_row + first, first_row + first + std::min(rows_in_each, rows - first)};
  }
};

/// Workers, each with scratch of its own, that share out pieces as they become free.
template <class Worker>
class Workers {
 public:
  Workers() = default;
  template <class Shape>
  Workers(Device& device, int count, const Shape& shape)
      : memory_(device, "sheaf::product::scratch", count * bytes_of_each(shape)) {
    Carver carver(memory_.data());
    workers_.reserve(count);
    for (int i = 0; i < count; ++i) workers_.emplace_back(carver, shape);
  }

  template <class Shape>
  static std::size_t bytes_of_each(const Shape& shape) {
    Carver carver;
    [[maybe_unused]] const Worker measured(carver, shape);
    return carver.used();
  }

  /// Calls body(worker, piece), which must not throw, for each piece.
  template <class Body>
  void run(const char* label, const Pieces& pieces, const Body& body) {
    std::atomic<Offset> next = 0;
    for_each_range(label, std::ssize(workers_), 1, [&](Offset worker, Offset /*end*/) {
      for (Offset piece = next++; piece < pieces.count(); piece = next++)
        body(workers_[worker], pieces[static_cast<Index>(piece)]);
    });
  }

  std::span<Worker> all() { return workers_; }
  std::size_t bytes() const { return memory_.bytes(); }

 private:
  Array<std::byte> memory_;
  std::vector<Worker> workers_;
};

/// A device is for one thread at a time, and workers may grow several KeptPieces at once.
inline std::mutex growth_of_kept_pieces;

/// A run of items for each piece, whose length is not known beforehand. Pieces are kept while the allowance lasts.
template <class T>
class KeptPieces {
 public:
  /// A thread's place in the store.
  struct Cursor {
    T* start = nullptr;
    T* next = nullptr;
    T* end = nullptr;
  };

  /// Memory is taken in chunks of at least `least_chunk` items.
  KeptPieces(Device& device, Index pieces, std::size_t least_chunk, std::size_t allowance)
      : device_(device), least_chunk_(least_chunk), allowance_(allowance) {
    if (pieces * sizeof(Run) > allowance / 2) return;
    runs_ = {device, "sheaf::product::pieces", std::size_t(pieces)};
    std::fill_n(runs_.data(), pieces, Run{});
    bytes_ = runs_.bytes();
  }

  /// Whether `count` more items fit at cursor.next. If not, the piece is dropped, and so are the cursor's later ones.
  bool has_room(Cursor& cursor, Offset count) {
    return (cursor.end - cursor.next >= count && cursor.end != nullptr) || grow(cursor, count);
  }
  /// Returns whether the piece is kept.
  bool close(Cursor& cursor, const Piece& piece) {
    if (!has_room(cursor, 0)) return false;
    runs_.data()[piece.number] = Run(std::exchange(cursor.start, cursor.next), cursor.next);
    return true;
  }

  /// Its data are null if the piece was dropped.
  std::span<const T> operator[](const Piece& piece) const {
    return runs_.size() > 0 ? runs_.data()[piece.number] : Run{};
  }
  bool is_complete() const { return !is_full_; }
  std::size_t bytes() const { return bytes_; }

 private:
  using Run = std::span<const T>;

  [[gnu::noinline]] bool grow(Cursor& cursor, Offset count) {
    const Cursor old = std::exchange(cursor, {});
    if (is_full_) return false;
    const std::scoped_lock lock(growth_of_kept_pieces);
    const std::size_t needed = old.next - old.start + count + 1;
    const std::size_t size =
        std::min(std::max({2 * needed, least_chunk_, bytes_ / sizeof(T) / 4}), (allowance_ - bytes_) / sizeof(T));
    if (is_full_ || runs_.size() == 0 || size < needed) return give_up();
    try {
      chunks_.emplace_back(device_, "sheaf::product::kept", size);
    } catch (const std::exception&) {
      return give_up();
    }
    bytes_ += chunks_.back().bytes();
    T* const chunk = chunks_.back().data();
    cursor = {chunk, std::copy(old.start, old.next, chunk), chunk + size};
    return true;
  }
  bool give_up() {
    is_full_ = true;
    return false;
  }

  Device& device_;
  std::size_t least_chunk_;
  std::size_t allowance_;
  std::size_t bytes_ = 0;
  std::atomic<bool> is_full_ = false;
  Array<Run> runs_;
  std::vector<Array<T>> chunks_;
};

}  // namespace sheaf::product
