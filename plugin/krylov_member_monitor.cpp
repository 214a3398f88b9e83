#include "plugin/krylov_member_monitor.hpp"

#include <bit>
#include <cmath>

#include "mpi/fold.hpp"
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
  const auto as_words = [](const std::vector<Line>& lines) {
    Words words;
    for (const Line& line : lines) words.insert(words.end(), {line.members, line.worst, line.first_row});
    return words;
  };
  const auto add_to = [](std::vector<Line>& lines, const Words& words) {
    lines.resize(std::max(lines.size(), words.size() / 3));
    for (std::size_t at = 0; at < words.size(); at += 3) lines[at / 3].add({words[at], words[at + 1], words[at + 2]});
  };
  const auto merge = [&](const Words& lower, const Words& upper, const Pairing& /*pairing*/) {
    std::vector<Line> both;
    add_to(both, lower);
    add_to(both, upper);
    return as_words(both);
  };
  std::vector<Line> lines;
  add_to(lines, fold(ranks_of(as_object(ksp)), as_words(lines_), merge));
  const std::string indent(2 * as_object(ksp)->tablevel, ' ');
  for (int iteration = 0; iteration < std::ssize(lines); ++iteration) {
    const Line& line = lines[iteration];
    if (line.members == 0) continue;
    check(PetscPrintf(as_object(ksp)->comm, "%s%3d KSP Members %lld, worst relative residual %.6e from row %lld\n",
                      indent.c_str(), iteration, static_cast<long long>(line.members),
                      std::bit_cast<Scalar>(line.worst), static_cast<long long>(petsc_row(line.first_row))));
  }
}

}  // namespace sheaf::plugin
