#include "mpi/components.hpp"

#include <array>

#include "kernels/backend/error.hpp"
#include "kernels/graph/components.hpp"
#include "kernels/graph/sorted.hpp"
#include "mpi/exchange.hpp"
#include "mpi/fold.hpp"

namespace sheaf {
namespace {

// A group of ranks is described by its first and end item, and then a record for each link that leaves it.
constexpr std::size_t heading_words = 2;
constexpr std::size_t record_words = 4;

struct Record {
  /// What the group knows of the component of the link's first part.
  JoinedPart from;
  Offset to;
};

void append(Words& words, const Record& record) {
  words.insert(words.end(), {record.from.part, record.from.lowest, record.from.weight, record.to});
}

/// Gives both ends each link, sorted.
void add_reverses(const Communicator& ranks, Ownership& owners, std::vector<Link>& links) {
  sort_unique(links);
  std::vector<Offset> ends;
  for (const Link& link : links) ends.push_back(link.to);
  owners.look_up(ends);
  Messages reverses;
  for (const Link& link : links) {
    Words& message = reverses[owners.owner(link.to)];
    message.insert(message.end(), {link.to, link.from});
  }
  for (const auto& [rank, words] : exchange_messages(ranks, std::move(reverses))) {
    for (std::size_t at = 0; at < words.size(); at += 2) links.push_back({words[at], words[at + 1]});
  }
  sort_unique(links);
}

/// If at most one part lacks a lower neighbour, as on a grid, all are one component and one sum finishes the work.
bool join_all(const Communicator& ranks, std::span<const Link> links, std::span<JoinedPart> parts) {
  std::array<Offset, 3> sums{};
  auto& [sinks, lowest, weight] = sums;
  for (const JoinedPart& one : parts) {
    weight += one.weight;
    if (std::ranges::lower_bound(links, one.part, {}, &Link::from)->to < one.part) continue;
    ++sinks;
    lowest = one.part;
  }
  ranks.sum(sums);
  if (sinks > 1) return false;
  for (JoinedPart& one : parts) one = {one.part, lowest, weight};
  return true;
}

/// Joins the components that the links between two groups connect, and tells this rank's `parts`.
Words merge_groups(const Words& lower, const Words& upper, std::span<JoinedPart> parts) {
  const Ownership::Range items{0, lower[0], upper[1]};
  std::vector<Record> records;
  std::vector<Offset> names;
  for (const Words* words : {&lower, &upper}) {
    for (auto at = words->begin() + heading_words; at != words->end(); at += record_words) {
      records.push_back({{at[0], at[1], at[2]}, at[3]});
      names.insert(names.end(), {at[0], at[1]});
    }
  }
  sort_unique(names);
  DisjointSets sets(narrow(names.size(), "linked parts"));
  std::vector<Offset> weights(names.size());
  for (const auto& [from, to] : records) {
    const Index name = place_in(names, from.lowest);
    weights[name] = from.weight;
    sets.join(name, place_in(names, from.part));
    if (items.holds(to)) sets.join(name, place_in(names, to));
  }
  for (Index name = 0; name < std::ssize(names); ++name) {
    if (sets.lowest(name) != name) weights[sets.lowest(name)] += weights[name];
  }
  const auto rename = [&](JoinedPart& one) {
    const Index name = place_in(names, one.lowest);
    if (name == std::ssize(names) || names[name] != one.lowest) return;
    one = {one.part, names[sets.lowest(name)], weights[sets.lowest(name)]};
  };
  std::ranges::for_each(parts, rename);
  Words merged{items.first, items.end};
  for (Record& record : records) {
    if (items.holds(record.to)) continue;
    rename(record.from);
    append(merged, record);
  }
  return merged;
}

}  // namespace

std::vector<JoinedPart> join_parts(const Communicator& ranks, Offset items, std::vector<Link> links,
                                   const std::function<Offset(Offset own_part)>& weight_of) {
  std::vector<JoinedPart> parts;
  ranks.together([&] {
    if (!ranks.any(!links.empty())) return;
    Ownership owners(ranks, items);
    add_reverses(ranks, owners, links);
    Words own{owners.first(), owners.own().end};
    for (const Link& link : links) {
      if (parts.empty() || parts.back().part != link.from)
        parts.push_back({link.from, link.from, weight_of(link.from)});
      append(own, {parts.back(), link.to});
    }
    if (join_all(ranks, links, parts)) return;
    fold(ranks, std::move(own), [&](const Words& lower, const Words& upper, const Pairing& /*pairing*/) {
      return merge_groups(lower, upper, parts);
    });
  });
  return parts;
}

}  // namespace sheaf
