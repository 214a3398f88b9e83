#include "plugin/krylov_member_monitor.hpp"

#include <bit>
#include <cmath>

#include "plugin/handles.hpp"
#include "plugin/runtime.hpp"

namespace sheaf::plugin {

void MemberMonitor::Line::add(const Line& other) {
  members += other.members;
  if (other.worst < worst || (other.worst == worst && other.first_row > first_row)) return;
  worst = other.worst;
  first_row = other.first_row;
}

void MemberMonitor::count(Offset first_row, const Reading& reading) {
  if (reading.iteration >= std::ssize(lines_)) lines_.resize(reading.iteration + 1);
  lines_[reading.iteration].add({1, std::bit_cast<Offset>(std::fabs(reading.residual)), first_row});
}

void MemberMonitor::log(const Member& member, const MemberProgress& progress) {
  const Scalar reference = progress.right_hand_side_norm != 0 ? progress.right_hand_side_norm : 1;
  const Reading reading{progress.iterations, progress.residual_norm / reference};
  Reading& latest = latest_.try_emplace(member.first_row, reading).first->second;
  if (latest.iteration != reading.iteration) count(member.first_row, latest);
  latest = reading;
}

void MemberMonitor::print(KSP ksp) {
  for (const auto& [first_row, reading] : latest_) count(first_row, reading);
  std::vector<Offset> own;
  for (Offset iteration = 0; const Line& line : lines_) {
    own.insert(own.end(), {iteration++, line.members, line.worst, line.first_row});
  }
  const std::vector<Offset> all = ranks_of(as_object(ksp)).gather(own);
  std::vector<Line> lines;
  for (std::size_t at = 0; at < all.size(); at += 4) {
    if (all[at] == std::ssize(lines)) lines.emplace_back();
    lines[all[at]].add({all[at + 1], all[at + 2], all[at + 3]});
  }
  const std::string indent(2 * as_object(ksp)->tablevel, ' ');
  for (int iteration = 0; iteration < std::ssize(lines); ++iteration) {
    const Line& line = lines[iteration];
    if (line.members == 0) continue;
    check(PetscPrintf(as_object(ksp)->comm, "%s%3d KSP Members %d, worst relative residual %.6e from row %d\n",
                      indent.c_str(), iteration, int(line.members), std::bit_cast<Scalar>(line.worst),
                      int(line.first_row)));
  }
}

}  // namespace sheaf::plugin
