#include "solvers/lines/line_faults.hpp"

#include "mpi/exchange.hpp"

namespace sheaf {

FaultsByLine faults_by_line(const Communicator& ranks, const ColouredLines& lines, std::span<const Offset> line_of_row,
                            std::span<const RowFault> faults) {
  std::vector<Offset> rows;
  for (const auto& [row, fault] : faults) rows.push_back(row);
  const Ownership owners(ranks, lines.block_rows, rows);
  const Ownership listers(ranks, lines.listed.count(), line_of_row);
  Messages to_owners;
  for (const auto& [row, fault] : faults) {
    std::vector<Offset>& message = to_owners[owners.owner(row)];
    message.insert(message.end(), {row, static_cast<Offset>(fault)});
  }
  Messages to_listers;
  for (const auto& [rank, received] : exchange_messages(ranks, std::move(to_owners))) {
    for (std::size_t k = 0; k < received.size(); k += 2) {
      const Offset line = line_of_row[received[k] - owners.first()];
      std::vector<Offset>& message = to_listers[listers.owner(line)];
      message.insert(message.end(), {line, received[k], received[k + 1]});
    }
  }
  FaultsByLine by_line;
  for (const auto& [rank, received] : exchange_messages(ranks, std::move(to_listers))) {
    for (std::size_t k = 0; k < received.size(); k += 3) {
      // A block that is not finite may also count as grown.
      BlockFault& fault = by_line[received[k] - listers.first()][received[k + 1]];
      if (fault != BlockFault::singular) fault = static_cast<BlockFault>(received[k + 2]);
    }
  }
  return by_line;
}

RowsByColour own_rows_of(Device& device, const Communicator& ranks, const ColouredLines& lines,
                         std::span<const Offset> chosen) {
  const Ownership owners(ranks, lines.block_rows, lines.listed.rows);
  Messages messages;
  for (const Offset line : chosen) {
    for (const Offset row : lines.listed[line]) {
      std::vector<Offset>& message = messages[owners.owner(row)];
      message.insert(message.end(), {lines.colours[line], row});
    }
  }
  std::vector<std::vector<Index>> rows(lines.colour_count);
  for (const auto& [rank, received] : exchange_messages(ranks, std::move(messages))) {
    for (std::size_t k = 0; k < received.size(); k += 2)
      rows[received[k]].push_back(static_cast<Index>(received[k + 1] - owners.first()));
  }
  RowsByColour arrays;
  for (const std::vector<Index>& of_colour : rows) arrays.emplace_back(device, "sheaf::lines::line_rows", of_colour);
  return arrays;
}

}  // namespace sheaf
