#include "solvers/lines/lines.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "mpi/exchange.hpp"

namespace sheaf {
namespace {

using std::to_string;

void check_block_rows(Index block_rows) {
  if (block_rows < 0) reject("a rank cannot own " + to_string(block_rows) + " block rows");
}

void check_form(const Lines& lines) {
  if (lines.starts.empty() || lines.starts.front() != 0 || lines.starts.back() != std::ssize(lines.rows) ||
      !std::ranges::is_sorted(lines.starts)) {
    reject("the lines' starts must rise from 0 to the number of rows listed, " + to_string(lines.rows.size()));
  }
  if (std::ssize(lines.periodic) != lines.count()) {
    reject("there are " + to_string(lines.count()) + " lines, but " + to_string(lines.periodic.size()) +
           " flags to say which are periodic");
  }
  narrow(lines.rows.size(), "block rows of lines");
  narrow(lines.count(), "lines");
}

/// Until all are placed, a link's `line` is the users' number.
void place_row(PlacedLines& placed, Offset row, const PlacedLines::Link& link) {
  PlacedLines::Link& place = placed.links[row - placed.first_block_row];
  if (place.line == link.line) reject("line " + to_string(link.line) + " has block row " + to_string(row) + " twice");
  if (place.line != PlacedLines::none) {
    const auto [first, second] = std::minmax(place.line, link.line);
    reject("lines " + to_string(first) + " and " + to_string(second) + " overlap in block row " + to_string(row));
  }
  place = link;
}

/// Places this rank's rows, and returns each other's as (row, line, previous, next).
Messages place_or_send(const Ownership& owners, PlacedLines& placed) {
  Messages outgoing;
  for (Offset line = 0; line < placed.given; ++line) {
    const std::span<const Offset> rows = placed.listed[line];
    const bool is_periodic = placed.listed.periodic[line];
    for (std::size_t k = 0; k < rows.size(); ++k) {
      const Offset row = rows[k];
      PlacedLines::Link link{placed.first_given + line, PlacedLines::none, PlacedLines::none};
      if (row < 0 || row >= owners.total()) {
        reject("line " + to_string(link.line) + " has block row " + to_string(row) +
               ", which is out of range: there are " + to_string(owners.total()) + " block rows");
      }
      if (k > 0 || is_periodic) link.previous = k > 0 ? rows[k - 1] : rows.back();
      if (k + 1 < rows.size() || is_periodic) link.next = k + 1 < rows.size() ? rows[k + 1] : rows.front();
      if (owners.own().holds(row)) {
        place_row(placed, row, link);
      } else {
        std::vector<Offset>& message = outgoing[owners.owner(row)];
        message.insert(message.end(), {row, link.line, link.previous, link.next});
      }
    }
  }
  return outgoing;
}

}  // namespace

Lines consecutive_lines(const Communicator& ranks, Index block_rows, Offset length, bool periodic) {
  const Ownership owners(ranks, block_rows);
  Offset longest = length;
  ranks.maximum({&longest, 1});
  Lines lines;
  ranks.together([&] {
    check_block_rows(block_rows);
    if (length < 1) reject("the length of lines must be at least 1, but is " + to_string(length));
    if (length != longest)
      reject("the length of lines is " + to_string(length) + " here, but " + to_string(longest) + " on another rank");
    const Offset first = owners.first();
    const Offset step = std::clamp<Offset>(owners.total(), 1, length);
    for (Offset start = round_up(first, step); start < first + block_rows; start += step) {
      const Offset rows = std::min(step, owners.total() - start);
      lines.rows.resize(narrow(lines.rows.size() + rows, "block rows of lines"));
      std::iota(lines.rows.end() - rows, lines.rows.end(), start);
      lines.end_line(periodic);
    }
  });
  return lines;
}

PlacedLines place_lines(const Communicator& ranks, Index block_rows, Lines lines) {
  ranks.together([&] {
    check_block_rows(block_rows);
    check_form(lines);
  });
  const Ownership owners(ranks, block_rows, lines.rows);
  PlacedLines placed;
  placed.given = lines.count();
  placed.first_given = ranks.sum_before(placed.given);
  placed.first_block_row = owners.first();
  placed.listed = std::move(lines);

  Messages messages;
  std::vector<int> receivers;
  ranks.together([&] {
    placed.links.assign(block_rows, {PlacedLines::none, PlacedLines::none, PlacedLines::none});
    messages = place_or_send(owners, placed);
    for (const auto& [rank, message] : messages) receivers.push_back(rank);
  });
  messages = exchange_messages(ranks, std::move(messages));
  ranks.together([&] {
    for (const auto& [rank, message] : messages) {
      for (std::size_t k = 0; k < message.size(); k += 4)
        place_row(placed, message[k], {message[k + 1], message[k + 2], message[k + 3]});
    }
    for (Index row = 0; row < block_rows; ++row) {
      if (placed.links[row].line != PlacedLines::none) continue;
      placed.listed.rows.push_back(placed.first_block_row + row);
      placed.listed.end_line();
    }
    check_form(placed.listed);
  });

  placed.first_line = ranks.sum_before(placed.listed.count());
  // A rank's lines move up by the rows on no line that lower ranks list.
  const Offset own_shift = placed.first_line - placed.first_given;
  Messages shifts;
  ranks.together([&] {
    for (const int rank : receivers) shifts[rank] = {own_shift};
  });
  shifts = exchange_messages(ranks, std::move(shifts));
  Offset next_single = placed.first_line + placed.given;
  for (PlacedLines::Link& link : placed.links) {
    link.line = link.line == PlacedLines::none ? next_single++ : link.line + own_shift;
  }
  for (const auto& [rank, message] : messages) {
    const Offset further = shifts[rank][0] - own_shift;
    for (std::size_t k = 0; k < message.size(); k += 4) placed.links[message[k] - owners.first()].line += further;
  }
  return placed;
}

}  // namespace sheaf
