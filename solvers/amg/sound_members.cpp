#include "solvers/amg/sound_members.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "mpi/members.hpp"

namespace sheaf::amg {
namespace {

/// As Spectrum::invert_diagonal() judges it.
bool is_sound(const RowBlockView& block, Index row, Scalar diagonal) {
  Scalar sum = 0;
  for (const CsrView& part : {block.owned, block.remote}) {
    for (const Scalar value : part.values_of(row)) sum += std::fabs(value);
  }
  return std::isfinite(sum * std::fabs(1 / diagonal));
}

/// Collective. SoundMembers::marks_.
std::vector<Scalar> mark_rows(const Communicator& ranks, const RowBlockView& block) {
  const Members members = find_members(ranks, block);
  const std::vector<Scalar> diagonals = diagonal(block.owned);
  std::vector<Scalar> faults(members.count());
  for (Index member = 0; member < members.count(); ++member) {
    for (const Index row : members.rows_of(member)) faults[member] += is_sound(block, row, diagonals[row]) ? 0 : 1;
  }
  members.sum_spanning(ranks, std::span(faults).first(members.spanning));
  std::vector<Scalar> marks(block.owned.rows);
  for (Index member = 0; member < members.count(); ++member) {
    if (faults[member] == 0) continue;
    for (const Index row : members.rows_of(member)) marks[row] = std::numeric_limits<Scalar>::quiet_NaN();
  }
  return marks;
}

/// Entries in other ranks' columns stay, as zeros, so that the ghosts do too.
void replace_marked_rows(RowBlock& block, std::span<const Scalar> marks) {
  const CsrView given = block.owned;
  Csr owned;
  owned.columns = given.columns;
  for (Index row = 0; row < given.rows; ++row) {
    if (std::isnan(marks[row])) {
      owned.add(row, 1);
      Csr& remote = block.remote;
      std::fill(remote.values.begin() + remote.row_starts[row], remote.values.begin() + remote.row_starts[row + 1], 0);
    } else {
      for (Index k = given.row_starts[row]; k < given.row_starts[row + 1]; ++k)
        owned.add(given.column_indices[k], given.values[k]);
    }
    owned.end_row();
  }
  block.owned = std::move(owned);
}

}  // namespace

std::unique_ptr<SoundMembers> SoundMembers::of(Device& device, const Communicator& ranks,
                                               const DeviceRowBlockView& matrix) {
  std::unique_ptr<SoundMembers> sound;
  ranks.together([&] {
    RowBlock block = to_host(device, matrix);
    const std::vector<Scalar> marks = mark_rows(ranks, block);
    if (!ranks.any(std::ranges::find(marks, 0) != marks.end())) return;
    replace_marked_rows(block, marks);
    sound = std::make_unique<SoundMembers>();
    sound->matrix_ = to_device(device, block);
    if (device.shares_host_memory()) sound->on_host_ = std::move(block);
    sound->marks_ = {device, "sheaf::amg::marks", marks};
    sound->vectors_ = make_vector_kernels(device);
  });
  return sound;
}

void SoundMembers::spoil_others(Scalar* x) const {
  vectors_->combine(static_cast<Index>(marks_.size()), x, std::array{Term{1, x}, Term{1, marks_.data()}});
}

}  // namespace sheaf::amg
