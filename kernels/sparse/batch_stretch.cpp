#include "kernels/sparse/batch_stretch.hpp"

#include <algorithm>

namespace sheaf {

std::vector<BatchStretch> BatchStretch::cut(Device& device, std::span<const BatchGroup> groups, bool transposed,
                                            std::span<const Index> chosen, std::span<const Index> starts) {
  std::vector<Index> first_members{0};
  std::vector<Offset> first_values{0};
  for (const BatchGroup& group : groups) {
    first_members.push_back(first_members.back() + group.count);
    first_values.push_back(first_values.back() + group.count * group.values_per_member());
  }
  const auto group_of = [&](Index member) {
    return std::ranges::upper_bound(first_members, member) - first_members.begin() - 1;
  };

  std::vector<BatchStretch> stretches(starts.size() - 1);
  Offset earlier_group = -1;
  for (std::size_t k = 0; k < stretches.size(); ++k) {
    BatchStretch& stretch = stretches[k];
    const auto members = chosen.subspan(starts[k], starts[k + 1] - starts[k]);
    std::vector<BatchGroup> own;
    std::vector<bool> is_chosen;
    if (!members.empty()) {
      const Offset first = group_of(members.front());
      const Offset last = group_of(members.back());
      stretch.first_value_ =
          first_values[first] + (members.front() - first_members[first]) * groups[first].values_per_member();
      stretch.is_repeat_ =
          std::exchange(earlier_group, first) == last && starts[k] - starts[k - 1] == std::ssize(members);
      for (Offset index = first; !stretch.is_repeat_ && index <= last; ++index) {
        const Index begin = std::max(first_members[index], members.front());
        own.emplace_back(groups[index]).count = std::min(first_members[index + 1], members.back() + 1) - begin;
        is_chosen.push_back(own.back().count > 0 && std::ranges::binary_search(members, begin));
      }
    }
    if (stretch.is_repeat_) {
      stretch.shape_ = stretches[k - 1].shape_;
      continue;
    }
    BatchPattern pattern(device, own, transposed, is_chosen);
    stretch.shape_ =
        std::make_shared<Shape>(Shape{std::move(own), std::move(is_chosen), transposed, std::move(pattern)});
  }
  return stretches;
}

Csr BatchStretch::to_host(Device& device, const Scalar* batch_values) const {
  const std::vector<BatchGroup>& groups = shape_->groups;
  const auto values_of = [](const BatchGroup& group) { return group.count * group.values_per_member(); };
  Csr matrix;
  matrix.columns = pattern().rows();
  std::vector<Scalar> host;
  std::vector<Index> tables;
  const Scalar* source = values_in(batch_values);
  // Chosen groups that follow one another come in one copy.
  for (std::size_t first = 0, end = 0; first < groups.size(); first = end) {
    Offset size = 0;
    for (; end < groups.size() && shape_->chosen[end] == shape_->chosen[first]; ++end) size += values_of(groups[end]);
    const Scalar* from = std::exchange(source, source + size);
    if (!shape_->chosen[first]) continue;
    host.resize(size);
    if (size > 0) device.transfer(host.data(), from, size * sizeof(Scalar));
    if (first == 0) {
      matrix.column_indices.reserve(size);
      matrix.values.reserve(size);
    }
    const Scalar* values = host.data();
    for (const BatchGroup& group : std::span(groups).subspan(first, end - first)) {
      const MemberShape shape = shape_->transposed ? transposed_shape_of(group, tables) : shape_of(group);
      for (Index member = 0; member < group.count; ++member, values += group.values_per_member()) {
        const Index first_row = matrix.rows();
        for (Index i = 0; i < group.rows; ++i) {
          const BatchRow row = shape.row(i);
          for (Index k = 0; k < row.count; ++k) matrix.add(first_row + row.column(k), values[row.place(k)]);
          matrix.end_row();
        }
      }
    }
  }
  return matrix;
}

}  // namespace sheaf
