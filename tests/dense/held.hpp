// Batches on the device in each layout, surrounded by NaN that no job may use or change.
#pragma once

#include "kernels/dense/batched.hpp"
#include "tests/dense/matrix.hpp"

namespace sheaf::test {

Device& device();

enum class Layout { gapless, gaps, by_rows, listed, compact, unaligned_compact };
inline constexpr std::array all_layouts{Layout::gapless, Layout::gaps,    Layout::by_rows,
                                        Layout::listed,  Layout::compact, Layout::unaligned_compact};

/// Calls function.operator()<T>() with the kernels' T for a type.
template <class Function>
auto with_type(Type type, const Function& function) {
  if (type == Type::real32) return function.template operator()<float>();
  if (type == Type::real64) return function.template operator()<double>();
  if (type == Type::complex32) return function.template operator()<dense::Complex<float>>();
  return function.template operator()<dense::Complex<double>>();
}

template <class T>
T narrowed(const Wide& value) {
  if constexpr (dense::is_complex<T>) {
    return dense::spread<T>(value);
  } else {
    return static_cast<T>(value.real());
  }
}

int width_of(Type type);

class Held {
 public:
  Held() = default;
  /// Members beyond the given ones are NaN.
  Held(Type type, Layout layout, Offset count, int rows, int columns, const Matrices& contents = {});
  /// For at least one member.
  Held(Type type, Layout layout, const Matrices& contents);

  template <class T>
  dense::Batch<T> as() const {
    T* first = reinterpret_cast<T*>(memory_.data()) + start_;
    if (is_compact()) return dense::compact(device(), first, count_, rows_, columns_);
    if (layout_ == Layout::listed)
      return dense::listed(reinterpret_cast<T* const*>(pointers_.data()), count_, rows_, columns_, leading_);
    if (layout_ == Layout::by_rows)
      return dense::strided(first, count_, columns_, rows_, leading_, stride_).with(Op::transpose);
    return dense::strided(first, count_, rows_, columns_, leading_, stride_);
  }

  /// Throws if anything changed outside the members and the last pack's spare lanes.
  Matrices read() const;

 private:
  bool is_compact() const { return layout_ == Layout::compact || layout_ == Layout::unaligned_compact; }
  std::size_t byte_of(Offset member, int i, int j) const;

  Type type_ = {};
  Layout layout_ = {};
  Offset count_ = 0;
  int rows_ = 0;
  int columns_ = 0;
  int width_ = 1;
  Offset start_ = 0;
  Offset leading_ = 0;
  Offset stride_ = 0;
  Array<char> memory_;
  Array<char*> pointers_;
};

/// Pivots or statuses: a list for each member.
class HeldLists {
 public:
  HeldLists() = default;
  HeldLists(Offset count, int length, int gap = 0);

  Index* data() const { return memory_.data(); }
  /// Empty, which means no pivoting, if nothing is held.
  dense::Batch<Index> batch() const;
  /// Both throw if anything outside the lists changed.
  std::vector<std::vector<Index>> read() const;
  std::vector<Index> read_joined() const;

 private:
  Offset count_ = 0;
  int length_ = 0;
  int stride_ = 0;
  Array<Index> memory_;
};

/// Runs job.operator()<T>(item) for all items in one call.
template <class Item, class MakeJob>
void run_all(Type type, const std::vector<Item>& items, const MakeJob& job) {
  with_type(type, [&]<class T>() {
    std::vector<decltype(job.template operator()<T>(items[0]))> jobs;
    for (const Item& item : items) jobs.push_back(job.template operator()<T>(item));
    jobs.size() == 1 ? dense::run(device(), jobs[0]) : dense::run(device(), jobs);
  });
}

}  // namespace sheaf::test
