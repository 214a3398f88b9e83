// A task's operands on the device. The host makes only some members, and the device repeats them.
#pragma once

#include "benchmarks/dense/task.hpp"
#include "kernels/dense/batch.hpp"

namespace sheaf::bench {

struct Layout {
  bool is_compact = false;
  /// The size of a pack's entry, if it is not Sheaf's.
  int register_bytes = 0;

  bool operator==(const Layout&) const = default;
};
inline constexpr Layout strided_layout{false};
inline constexpr Layout compact_layout{true};

/// Holds a number of any type exactly.
using Entry = std::complex<double>;

/// One matrix for each member, or nothing.
struct Matrices {
  Array<std::byte> memory = {};
  Offset count = 0;
  int rows = 0;
  int columns = 0;
  /// The members in a pack; 1 if they are strided.
  int width = 1;

  bool exists() const { return memory.size() > 0; }
  Offset entries() const { return Offset{rows} * columns; }
  template <class T = void>
  T* data() const {
    return reinterpret_cast<T*>(memory.data());
  }
  template <class T>
  dense::Batch<T> batch() const {
    return {dense::column_major(data<T>(), rows, columns, rows, width), count, entries() * width,
            std::countr_zero(unsigned(width))};
  }
};

class Problem {
 public:
  /// About `distinct_entries` entries of each input differ. Packing and unpacking ignore the layout.
  Problem(Device& device, const Task& task, Layout layout, Offset distinct_entries = 1 << 18);

  /// Puts the inputs where work in place expects them, and wipes earlier results.
  void reset() const;
  /// Queues copies of just the inputs that the timed work overwrites.
  void restore() const;

  /// An entry of a or b as it was made; bands are indexed as square matrices.
  Entry a_entry(Offset member, int i, int j) const;
  Entry b_entry(Offset member, int i, int j) const;
  /// One member from the device, by columns.
  std::vector<Entry> download(const Matrices& matrices, Offset member) const;

  Device& device;
  const Task task;
  /// a becomes `factors`, and b becomes x. c is a product, an inverse, a copy or QR's tau.
  Matrices a;
  Matrices factors;
  Matrices b;
  Matrices x;
  Matrices c;
  Array<Index> pivots;
  Array<Index> status;

 private:
  Entry random_entry(int input, Offset member, int i, int j) const;
  /// The first `members` are made on the host.
  void fill(const Matrices& matrices, Offset members, const std::function<Entry(Offset, int, int)>& entry) const;

  Offset distinct_;
};

/// The worst residual among the first, the last and some other members, over what rounding explains.
double error_ratio(const Problem& problem, int first_pivot);

}  // namespace sheaf::bench
