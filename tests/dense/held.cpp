#include "tests/dense/held.hpp"

#include <cstring>

namespace sheaf::test {
namespace {

/// Bytes of this make NaN in every type.
constexpr char untouched = '\xff';
constexpr Index unset = -7;
/// A multiple of every pack's width.
constexpr Offset margin = 64;

}  // namespace

int width_of(Type type) {
  return with_type(type, []<class T>() { return dense::compact_width<T>(device()); });
}

Held::Held(Type type, Layout layout, Offset count, int rows, int columns, const Matrices& contents)
    : type_(type), layout_(layout), count_(count), rows_(rows), columns_(columns) {
  const int gap = layout == Layout::gapless || is_compact() ? 0 : 3;
  width_ = is_compact() ? width_of(type) : 1;
  start_ = margin + (layout == Layout::unaligned_compact || layout == Layout::gaps);
  leading_ = (layout == Layout::by_rows ? columns : rows) + gap;
  stride_ = leading_ * (layout == Layout::by_rows ? rows : columns) + gap;
  std::vector<char> bytes((start_ + round_up<Offset>(count, width_) * stride_ + margin) * bytes_of(type), untouched);
  for (Offset m = 0; m < std::ssize(contents); ++m) {
    for (int j = 0; j < columns; ++j) {
      for (int i = 0; i < rows; ++i) encode(type, contents[m](i, j), &bytes[byte_of(m, i, j)]);
    }
  }
  memory_ = Array<char>(device(), "test", bytes);
  if (layout != Layout::listed) return;
  std::vector<char*> pointers(count);
  for (Offset m = 0; m < count; ++m) pointers[m] = memory_.data() + byte_of(m, 0, 0);
  pointers_ = Array<char*>(device(), "test", pointers);
}

Held::Held(Type type, Layout layout, const Matrices& contents)
    : Held(type, layout, std::ssize(contents), contents[0].rows, contents[0].columns, contents) {}

std::size_t Held::byte_of(Offset member, int i, int j) const {
  if (layout_ == Layout::by_rows) std::swap(i, j);
  if (layout_ == Layout::listed) member = count_ - 1 - member;
  const Offset place = is_compact() ? ((member / width_ * columns_ + j) * rows_ + i) * width_ + member % width_
                                    : member * stride_ + j * leading_ + i;
  return (start_ + place) * bytes_of(type_);
}

Matrices Held::read() const {
  std::vector<char> bytes = memory_.to_host();
  Matrices all = members(count_, [&](Offset m) {
    return tabulate(rows_, columns_, [&](int i, int j) { return decode(type_, &bytes[byte_of(m, i, j)]); });
  });
  for (Offset m = 0; m < round_up<Offset>(count_, width_); ++m) {
    for (int j = 0; j < columns_; ++j) {
      for (int i = 0; i < rows_; ++i) std::memset(&bytes[byte_of(m, i, j)], untouched, bytes_of(type_));
    }
  }
  if (bytes != std::vector<char>(bytes.size(), untouched)) throw std::runtime_error("a job wrote outside its members");
  return all;
}

HeldLists::HeldLists(Offset count, int length, int gap)
    : count_(count),
      length_(length),
      stride_(length + gap),
      memory_(device(), "test", std::vector<Index>((count + margin) * stride_ + 1, unset)) {}

dense::Batch<Index> HeldLists::batch() const { return dense::strided(data(), count_, length_, 1, length_, stride_); }

std::vector<Index> HeldLists::read_joined() const {
  std::vector<Index> joined;
  const std::vector<Index> all = memory_.to_host();
  for (Offset k = 0; k < std::ssize(all); ++k) {
    if (k < count_ * stride_ && k % stride_ < length_) {
      joined.push_back(all[k]);
    } else if (all[k] != unset) {
      throw std::runtime_error("a job wrote outside its pivots or statuses");
    }
  }
  return joined;
}

std::vector<std::vector<Index>> HeldLists::read() const {
  const std::vector<Index> joined = read_joined();
  std::vector<std::vector<Index>> lists(count_);
  for (Offset m = 0; m < count_; ++m) lists[m].assign(joined.begin() + m * length_, joined.begin() + (m + 1) * length_);
  return lists;
}

}  // namespace sheaf::test
