#include "solvers/lines/line_cuts.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "kernels/backend/error.hpp"
#include "mpi/exchange.hpp"

namespace sheaf {
namespace {

/// Where something is on a line, as it is sent between ranks.
struct Place {
  /// Among those of the rank that lists it.
  Index line;
  Index lister;
  Index colour;
  Index position;
  Index line_length;
  Index is_periodic;
};
using PlaceWords = std::array<Offset, sizeof(Place) / sizeof(Offset)>;

/// A message is a series of records: a place, a count, and that many global block rows.
void write_record(std::vector<Offset>& message, const Place& place, std::span<const Offset> rows) {
  for (const Offset word : std::bit_cast<PlaceWords>(place)) message.push_back(word);
  message.push_back(std::ssize(rows));
  message.insert(message.end(), rows.begin(), rows.end());
}

template <class Visit>
void read_records(const std::vector<Offset>& message, const Visit& visit) {
  for (const Offset* at = message.data(); at != message.data() + message.size();) {
    PlaceWords words{};
    std::copy_n(at, words.size(), words.begin());
    const std::span<const Offset> rows(at + words.size() + 1, at[words.size()]);
    visit(std::bit_cast<Place>(words), rows);
    at = rows.data() + rows.size();
  }
}

/// Consecutive rows of a line that have one owner.
struct Piece {
  Place place;
  std::span<const Offset> rows;

  Index length() const { return static_cast<Index>(rows.size()); }
  bool crosses() const { return length() < place.line_length; }
  bool has_previous() const { return place.is_periodic != 0 || place.position > 0; }
  bool has_next() const { return place.is_periodic != 0 || place.position + length() < place.line_length; }
  bool starts_with_separator() const { return crosses() && has_previous(); }
  /// The rows that need not be separators.
  Index inner_length() const { return std::max(0, length() - starts_with_separator() - has_next()); }
};

Messages cut_at_crossings(const Communicator& ranks, const Ownership& owners, const ColouredLines& lines) {
  Messages messages;
  for (Index line = 0; line < lines.listed.count(); ++line) {
    const std::span<const Offset> rows = lines.listed[line];
    const auto length = static_cast<Index>(rows.size());
    for (Index first = 0, end = 0; first < length; first = end) {
      const Ownership::Range& owner = owners.range_of(rows[first]);
      while (end < length && owner.holds(rows[end])) ++end;
      write_record(messages[owner.rank],
                   {line, ranks.rank(), lines.colours[line], first, length, lines.listed.periodic[line]},
                   rows.subspan(first, end - first));
    }
  }
  return messages;
}

void add_to_ranges(std::vector<RangeExchange::Range>& ranges, int rank, Index slot) {
  if (ranges.empty() || ranges.back().rank != rank) ranges.push_back({rank, slot, 0});
  ++ranges.back().count;
}

class Cutter {
 public:
  Cutter(const Device& device, const Communicator& ranks, const CutRules& rules, LineCuts& cuts)
      : device_(device), rank_(ranks.rank()), rules_(rules), cuts_(cuts) {}

  /// Returns a record of each separator, for the rank where its line meets.
  Messages cut(const Messages& messages) {
    std::vector<std::vector<Piece>> pieces(cuts_.colours.size());
    for (const auto& [rank, message] : messages) {
      read_records(message, [&](const Place& place, auto rows) { pieces[place.colour].push_back({place, rows}); });
    }
    std::vector<Index> part_lengths;
    for (std::vector<Piece>& of_colour : pieces) {
      part_lengths.push_back(choose_part_length(of_colour));
      std::erase_if(of_colour, [&](const Piece& piece) { return keep_whole(piece, part_lengths.back()); });
      cuts_.segments.end_group();
    }
    for (std::size_t colour = 0; colour < pieces.size(); ++colour) {
      const std::array before = {cuts_.parts.size(), cuts_.separators.size(), cuts_.split_rows.size()};
      for (const Piece& piece : pieces[colour]) split(piece, part_count(piece, part_lengths[colour]));
      cuts_.segments.end_group();
      const auto since = [](std::size_t first, const auto& list) {
        return ItemRange{Index(first), Index(list.size() - first)};
      };
      cuts_.colours[colour].parts = since(before[0], cuts_.parts);
      cuts_.colours[colour].separators = since(before[1], cuts_.separators);
      cuts_.colours[colour].split_rows = since(before[2], cuts_.split_rows);
    }
    return std::move(announced_);
  }

  /// The slots hold this rank's own reduced rows, those received, and those sent. The last two go by colour and then by
  /// rank, so that every message is a range.
  void assign_slots(Messages& messages) {
    std::vector<Place> places;
    read_records(messages[rank_], [&](const Place& place, auto rows) {
      places.push_back(place);
      cuts_.origins.push_back(rows[0]);
    });
    std::vector<std::vector<std::pair<int, Piece>>> arrivals(cuts_.colours.size());
    for (const auto& [rank, message] : messages) {
      if (rank == rank_) continue;
      read_records(message, [&, from = rank](const Place& place, auto rows) {
        arrivals[place.colour].emplace_back(from, Piece{place, rows});
      });
    }
    for (const auto& of_colour : arrivals) {
      for (const auto& [rank, piece] : of_colour) {
        add_to_ranges(cuts_.colours[piece.place.colour].received, rank, narrow(places.size(), "reduced block rows"));
        places.push_back(piece.place);
        cuts_.origins.push_back(piece.rows[0]);
      }
    }
    const Index most = narrow(places.size() + cuts_.separators.size(), "reduced block rows");
    narrow(Offset{most} * rules_.block_size, "reduced unknowns");
    join_reduced_lines(places);

    cuts_.slots = cuts_.reduced.block_rows;
    Index next_own = 0;
    for (LineCuts::Colour& colour : cuts_.colours) {
      for (Index k = colour.separators.first; k < colour.separators.first + colour.separators.count; ++k) {
        if (homes_[k] != rank_) add_to_ranges(colour.sent, homes_[k], cuts_.slots);
        cuts_.separators[k].slot = homes_[k] == rank_ ? next_own++ : cuts_.slots++;
      }
      for (const RangeExchange::Range& range : colour.sent)
        narrow(Offset{range.count} * given_width(rules_.block_size), "reduced entries in one message");
    }
    for (const Separator& separator : cuts_.separators) join_parts(separator);
  }

 private:
  Index own_row(Offset row) const { return static_cast<Index>(row - cuts_.first_block_row); }

  Index choose_part_length(const std::vector<Piece>& pieces) const {
    if (rules_.order == LineOrder::listed || rules_.part_length < 0) return 0;
    if (rules_.part_length > 0) return rules_.part_length;
    std::vector<Index> lengths;
    for (const Piece& piece : pieces) {
      if (piece.inner_length() > 0) lengths.push_back(piece.inner_length());
    }
    return lengths.empty() ? 0 : part_length(device_, rules_.block_size, lengths);
  }

  Index part_count(const Piece& piece, Offset part_length) const {
    const Offset inner = piece.inner_length();
    if (inner == 0 || (rules_.order == LineOrder::listed && piece.crosses())) return 0;
    if (part_length == 0 || (rules_.part_length == 0 && inner < 4 * part_length)) return 1;
    return static_cast<Index>(std::max<Offset>(1, (inner + 1) / (part_length + 1)));
  }

  void add_segment(std::span<const Offset> rows) {
    for (const Offset row : rows) cuts_.segments.rows.push_back(own_row(row));
    cuts_.segments.end_segment();
  }

  bool keep_whole(const Piece& piece, Index part_length) {
    if (piece.has_previous() || piece.has_next() || part_count(piece, part_length) > 1) return false;
    add_segment(piece.rows);
    return true;
  }

  void add_separator(const Piece& piece, Index position, Index before, Index after, bool is_folded) {
    if (position == 0 && !piece.has_previous()) before = Separator::nothing;
    if (position + 1 == piece.length() && !piece.has_next()) after = Separator::nothing;
    cuts_.separators.push_back({own_row(piece.rows[position]), -1, {before, after}, is_folded});
    homes_.push_back(piece.crosses() ? piece.place.lister : rank_);
    Place place = piece.place;
    place.position += position;
    write_record(announced_[homes_.back()], place, piece.rows.subspan(position, 1));
  }

  void split(const Piece& piece, Index parts) {
    for (const Offset row : piece.rows) cuts_.split_rows.push_back(own_row(row));
    const bool is_ring = piece.place.is_periodic != 0 && !piece.crosses();
    const bool is_folded = is_ring && parts <= 1;
    if (parts == 0) {
      for (Index k = 0; k < piece.length(); ++k)
        add_separator(piece, k, Separator::another, Separator::another, is_folded);
      return;
    }
    const auto first_part = static_cast<Index>(cuts_.parts.size());
    const Index in_parts = piece.inner_length() - (parts - 1);
    Index position = 0;
    if (piece.starts_with_separator()) add_separator(piece, position++, Separator::another, first_part, false);
    for (Index k = 0; k < parts; ++k) {
      const std::span<const Offset> rows = piece.rows.subspan(position, in_parts / parts + (k < in_parts % parts));
      add_segment(rows);
      cuts_.parts.push_back({{{own_row(rows.front())}, {own_row(rows.back())}}});
      position += static_cast<Index>(rows.size());
      if (position == piece.length()) break;
      const Index after = k + 1 < parts ? first_part + k + 1 : is_ring ? first_part : Separator::another;
      add_separator(piece, position++, first_part + k, after, is_folded);
    }
  }

  void join_parts(const Separator& separator) {
    for (int side = 0; side < 2; ++side) {
      if (separator.sides[side] < 0) continue;
      Part::End& end = cuts_.parts[separator.sides[side]].ends[1 - side];
      end = {end.row, cuts_.joints++, separator.row, separator.slot};
    }
  }

  void join_reduced_lines(const std::vector<Place>& places) {
    const auto line_of = [&](Offset slot) { return std::pair(places[slot].lister, places[slot].line); };
    std::vector<Offset> order(places.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](Offset slot) { return std::pair(line_of(slot), places[slot].position); });
    ColouredLines& reduced = cuts_.reduced;
    for (std::size_t k = 0; k < order.size(); ++k) {
      reduced.listed.rows.push_back(order[k]);
      if (k + 1 < order.size() && line_of(order[k + 1]) == line_of(order[k])) continue;
      const bool is_folded = reduced.listed.starts.back() == Offset(k);
      reduced.listed.end_line(places[order[k]].is_periodic != 0 && !is_folded);
      reduced.colours.push_back(places[order[k]].colour);
    }
    reduced.block_rows = static_cast<Index>(places.size());
    reduced.colour_count = static_cast<Index>(cuts_.colours.size());
  }

  const Device& device_;
  int rank_;
  CutRules rules_;
  LineCuts& cuts_;
  Messages announced_;
  /// For each separator, the rank where its line meets.
  std::vector<int> homes_;
};

}  // namespace

LineCuts cut_lines(const Device& device, const Communicator& ranks, const ColouredLines& lines, const CutRules& rules) {
  const Ownership owners(ranks, lines.block_rows, lines.listed.rows);
  LineCuts cuts;
  cuts.first_block_row = owners.first();
  Cutter cutter(device, ranks, rules, cuts);
  Messages messages;
  ranks.together([&] {
    cuts.colours.resize(lines.colour_count);
    messages = cut_at_crossings(ranks, owners, lines);
  });
  messages = exchange_messages(ranks, std::move(messages));
  ranks.together([&] { messages = cutter.cut(messages); });
  messages = exchange_messages(ranks, std::move(messages));
  ranks.together([&] { cutter.assign_slots(messages); });
  return cuts;
}

}  // namespace sheaf
