// Compiled for each back end. Work is split by entries, and what grows with all of a rank's rows is kept in bits.
#include "kernels/product/boundary.hpp"

#include <algorithm>
#include <cstring>

#include "kernels/backend/array_loops.hpp"
#include "kernels/backend/error.hpp"
#include "kernels/sparse/entry_loop.hpp"

namespace sheaf::product {
namespace {

constexpr bool is_gpu = std::is_same_v<Backend, Gpu>;
constexpr const char* too_many = "entries or indices at the boundary of a product";

template <class T>
std::vector<T> download(Device& device, const T* from, Index count) {
  std::vector<T> host(count);
  if (count > 0) device.transfer(host.data(), from, count * sizeof(T));
  return host;
}

Array<Name> upload_names(Device& device, std::span<const Offset> ghosts) {
  return {device, "sheaf::boundary::ghosts", std::vector<Name>(ghosts.begin(), ghosts.end())};
}

/// Numbers some ghosts and all own indices in their global order.
struct GlobalOrder {
  Share share;
  Index lower;
  Index ghost_count;
  const Name* ghosts;

  SHEAF_INLINE bool is_own(Index place) const { return place >= lower && place < lower + share.count; }
  SHEAF_INLINE Index ghost_at(Index place) const { return place < lower ? place : place - share.count; }
  SHEAF_INLINE Name name_at(Index place) const {
    return is_own(place) ? static_cast<Name>(share.first + place - lower) : ghosts[ghost_at(place)];
  }
  SHEAF_INLINE Index of(Name name) const {
    const Offset own = static_cast<Offset>(name) - share.first;
    if (own >= 0 && own < share.count) return lower + static_cast<Index>(own);
    Index ghost = 0;
    for (Index left = ghost_count; left > 1; left -= left / 2) ghost += ghosts[ghost + left / 2] <= name ? left / 2 : 0;
    return own < 0 ? ghost : ghost + share.count;
  }
};

Index count_lower(std::span<const Offset> ghosts, Share share) {
  return static_cast<Index>(std::ranges::lower_bound(ghosts, share.first) - ghosts.begin());
}

struct Numbering {
  /// Of the `known` ghosts and of those that the arrivals name.
  Numbering(Device& device, Share share, std::span<const Offset> known, const Arrivals& arrivals) {
    // Most repeats are caught here, and spare the sort.
    std::vector<Offset> recent(std::bit_ceil(std::min(1U << 16, static_cast<unsigned>(arrivals.entries))), -1);
    for (const Name name : download(device, arrivals.values, arrivals.entries)) {
      const auto column = static_cast<Offset>(name);
      if (column >= share.first && column < share.first + share.count) continue;
      if (std::exchange(recent[column & (std::ssize(recent) - 1)], column) != column) ghosts.push_back(column);
    }
    std::ranges::sort(ghosts);
    const auto middle = ghosts.insert(ghosts.end(), known.begin(), known.end());
    std::inplace_merge(ghosts.begin(), middle, ghosts.end());
    ghosts.erase(std::unique(ghosts.begin(), ghosts.end()), ghosts.end());
    size = narrow(share.count + std::ssize(ghosts), too_many);
    names = upload_names(device, ghosts);
    places = {share, count_lower(ghosts, share), size - share.count, names.data()};
  }

  std::vector<Offset> ghosts;
  Array<Name> names;
  Index size = 0;
  GlobalOrder places{};
};

Array<Index> places_of(Device& device, const GlobalOrder places, const Array<Name>& list) {
  Array<Index> table(device, "sheaf::boundary::places", list.size());
  const Name* const names = list.data();
  Index* const into = table.data();
  backend::for_each_task(
      device, "sheaf::boundary::places", Offset(list.size()),
      SHEAF_LAMBDA(Offset i) { into[i] = places.of(names[i]); });
  return table;
}

/// From a subset of the own indices inside, followed by the places outside.
Frontier reached(Device& device, const Subset& subset, const GlobalOrder places) {
  const Array<Index> list = members(Backend{}, device, subset);
  const Array<Index> cuts(device, "sheaf::boundary::cuts", 3);
  Frontier frontier{{device, "sheaf::boundary::names", list.size()}};
  const Index* const items = list.data();
  Name* const names = frontier.names.data();
  Index* const ends = cuts.data();
  const Subset::View view = subset.view();
  const Index count = places.share.count;
  backend::for_each_task(
      device, "sheaf::boundary::names", Offset{subset.size} + 1, SHEAF_LAMBDA(Offset i) {
        if (i > 0) {
          const Index item = items[i - 1];
          names[i - 1] = places.name_at(item < count ? item + places.lower : item - count);
          return;
        }
        ends[0] = view.below(count);
        ends[1] = view.below(count + places.lower);
        ends[2] = view.below(2 * count + places.lower);
      });
  const std::vector<Index> at = cuts.to_host();
  frontier.inside = at[0];
  frontier.lower = at[1] - at[0];
  frontier.own = at[2] - at[1];
  for (const auto& [first, end] : {std::pair(at[0], at[1]), std::pair(at[2], subset.size)}) {
    for (const Name name : download(device, names + first, end - first))
      frontier.ghosts.push_back(static_cast<Offset>(name));
  }
  return frontier;
}

/// A row's entries in the order of their columns: `before` of its remote ones, a run of others, and the rest.
struct Runs {
  Index remote = 0;
  Index remote_count = 0;
  Index before = 0;
  Index middle = 0;
  Index middle_count = 0;
};

struct ChosenRows {
  Parts matrix;
  const Name* names;
  Offset first_row;
  Index inside;
  Index lower;
  Index own;
  Index lower_columns;
  bool stays_inside;
  bool is_transposed;

  SHEAF_INLINE Runs runs(Index number) const {
    const Index outside = number - inside;
    const bool is_inside = outside < 0;
    if (!is_inside && (outside < lower || outside >= lower + own)) {
      const Index row = outside < lower ? outside : outside - own;
      return {0, 0, 0, matrix.owned.entries + matrix.remote.entries + matrix.arrivals.row_starts[row],
              matrix.arrivals.length(row)};
    }
    const auto row = static_cast<Index>(static_cast<Offset>(names[number]) - first_row);
    Runs runs;
    runs.middle = matrix.owned.row_starts[row];
    if (is_inside ? stays_inside : !is_transposed) runs.middle_count = matrix.owned.length(row);
    if (matrix.remote.entries == 0 || (is_inside && is_transposed)) return runs;
    runs.remote = matrix.owned.entries + matrix.remote.row_starts[row];
    runs.remote_count = matrix.remote.length(row);
    if (!is_inside) runs.before = matrix.remote.first_from(row, lower_columns) - matrix.remote.row_starts[row];
    return runs;
  }
};

/// Lists the chosen rows' entries that are on a path. An entry's key is its own column if the path stays inside, and
/// else its place after all those.
struct Offer {
  ChosenRows chosen;
  GlobalOrder places;
  const Index* place_of_ghost;
  Subset::View onward;
  Index* keys;
  Index* sources;
  Flag* is_kept;
  Flag* is_used;

  /// Those from `begin` to `end`, of a row that starts at `first`.
  SHEAF_INLINE void entries(Index row, Index first, Index begin, Index end) const {
    const Runs runs = chosen.runs(row);
    // Copies, since a store to a Flag could change anything else.
    const auto list = [=, keys = keys, sources = sources, is_kept = is_kept, is_used = is_used](
                          Index from, Index count, Index source, auto key_of) {
      for (Index k = from > begin ? from : begin, stop = from + count < end ? from + count : end; k < stop; ++k) {
        const Index key = key_of(source + (k - from));
        if (key < 0) continue;
        keys[k] = key;
        sources[k] = source + (k - from);
        is_kept[k] = 1;
        publish(is_used + key, Flag{1});
      }
    };
    const Parts& parts = chosen.matrix;
    const Index outside = places.share.count;
    const auto of_remote = [&](Index k) {
      return outside + place_of_ghost[parts.remote.column_indices[k - parts.owned.entries]];
    };
    const Index middle = first + runs.before;
    list(first, runs.before, runs.remote, of_remote);
    list(middle + runs.middle_count, runs.remote_count - runs.before, runs.remote + runs.before, of_remote);
    const Index* const columns = parts.owned.column_indices;
    if (const Index local = parts.owned.entries + parts.remote.entries; runs.middle >= local) {
      list(middle, runs.middle_count, runs.middle,
           [&](Index k) { return outside + places.of(parts.arrivals.values[k - local]); });
    } else if (row < chosen.inside && !chosen.is_transposed) {
      list(middle, runs.middle_count, runs.middle,
           [columns, onward = onward](Index k) { return onward.has(columns[k]) ? columns[k] : -1; });
    } else {
      const Index shift = row < chosen.inside ? 0 : outside + places.lower;
      list(middle, runs.middle_count, runs.middle, [columns, shift](Index k) { return shift + columns[k]; });
    }
  }
};

Array<Index> starts_in(Device& device, const Subset& kept, const Index* starts, Index rows, Index first = 0) {
  Array<Index> row_starts(device, "sheaf::boundary::starts", std::size_t(rows) + 1);
  Index* const into = row_starts.data();
  const Subset::View view = kept.view();
  backend::for_each(
      device, "sheaf::boundary::starts", Offset{rows} + 1,
      SHEAF_LAMBDA(Offset row) { into[row] = view.below(starts[row]) - first; });
  return row_starts;
}

/// Contributions, each with its place and its group: its row, or if it is remote its row after all the rows.
struct SortKeys {
  Array<Index> groups;
  Array<Index> places;
};

SortKeys keys_of(Device& device, const Contributions& given, const GlobalOrder places) {
  const std::size_t count = std::size_t(given.kept) + given.arrivals.entries;
  SortKeys keys{{device, "sheaf::boundary::groups", count}, {device, "sheaf::boundary::places", count}};
  const Array<Index> table = places_of(device, places, given.made_columns.names);
  const Array<Index> targets(device, "sheaf::boundary::targets", given.rows_of_arrivals);
  Index* const group = keys.groups.data();
  Index* const place = keys.places.data();
  const Index* const place_of_column = table.data();
  const Index* const row_of_arrival = targets.data();
  const Name* const row_names = given.made_rows.names.data();
  const Name* const column_names = given.arrivals.values;
  const Share rows = given.rows;
  DeviceCsrView kept = given.made;
  kept.entries = given.kept;
  backend::for_each_entry(
      device, "sheaf::boundary::key_kept", kept, SHEAF_LAMBDA(Index row, Index k) {
        place[k] = place_of_column[kept.column_indices[k]];
        group[k] = static_cast<Index>(static_cast<Offset>(row_names[row]) - rows.first) +
                   (places.is_own(place[k]) ? 0 : rows.count);
      });
  backend::for_each_entry(
      device, "sheaf::boundary::key_arrivals", given.arrivals, SHEAF_LAMBDA(Index row, Index k) {
        const Index at = places.of(column_names[k]);
        place[kept.entries + k] = at;
        group[kept.entries + k] = row_of_arrival[row] + (places.is_own(at) ? 0 : rows.count);
      });
  return keys;
}

Array<Index> look_up(Device& device, const Array<Index>& table, const Array<Index>& indices) {
  Array<Index> found(device, "sheaf::boundary::order", indices.size());
  Boundary<Backend>::renumber(device, indices.data(), static_cast<Index>(indices.size()), table.data(), found.data());
  return found;
}

/// By group, then by place, and then as given.
KeyGroups sort_keys(Device& device, const SortKeys& keys, Index group_count, Index place_count, bool places_ascend) {
  const auto count = static_cast<Index>(keys.groups.size());
  if (places_ascend) return group_by_key(Backend{}, device, keys.groups.data(), count, group_count);
  const Array<Index> by_place = group_by_key(Backend{}, device, keys.places.data(), count, place_count).items;
  KeyGroups sorted = group_by_key(Backend{}, device, look_up(device, keys.groups, by_place).data(), count, group_count);
  sorted.items = look_up(device, by_place, sorted.items);
  return sorted;
}

}  // namespace

template <class Tag>
Subset Boundary<Tag>::exits(Device& device, const Parts& matrix, const Subset& onward) {
  constexpr Index run_length = is_gpu ? 16 : 256;
  const Array<Flag> flags = make_flags(Backend{}, device, matrix.owned.rows);
  Flag* const is_exit = flags.data();
  const DeviceCsrView owned = matrix.owned;
  const Index* const remote_starts = matrix.remote.row_starts;
  const Subset::View view = onward.view();
  backend::for_each(
      device, "sheaf::boundary::exits", matrix.remote.entries > 0 ? owned.rows : 0,
      SHEAF_LAMBDA(Offset row) { is_exit[row] = remote_starts[row + 1] > remote_starts[row]; });
  backend::for_each_task(
      device, "sheaf::boundary::lead_on", onward.size > 0 ? divide_up(owned.entries, run_length) : 0,
      SHEAF_LAMBDA(Offset run) {
        walk_run<run_length>(owned, run, [&](Index row, Index begin, Index end) {
          const Index* const columns = owned.column_indices;
          if (view.counts[(columns[end - 1] >> 5) + 1] == view.counts[columns[begin] >> 5]) return;
          bool leads_on = false;
          for (Index k = begin; k < end; ++k) leads_on |= view.has(columns[k]);
          if (leads_on) publish(is_exit + row, Flag{1});
        });
      });
  return flagged(Backend{}, device, flags);
}

template <class Tag>
Frontier Boundary<Tag>::frontier(Device& device, Offset first, const Subset& inside, const Subset& outside) {
  const std::size_t size = narrow(Offset{inside.size} + outside.size, too_many);
  Frontier frontier{{device, "sheaf::boundary::names", size}, inside.size, 0, outside.size};
  name(device, members(Backend{}, device, inside).data(), inside.size, nullptr, first, frontier.names.data());
  name(device, members(Backend{}, device, outside).data(), outside.size, nullptr, first,
       frontier.names.data() + inside.size);
  return frontier;
}

template <class Tag>
Excerpt Boundary<Tag>::excerpt(Device& device, const Parts& matrix, const Choice& choice) {
  constexpr Index run_length = is_gpu ? 2 : 256;
  narrow(Offset{matrix.owned.entries} + matrix.remote.entries + matrix.arrivals.entries, too_many);
  const Frontier& frontier = choice.frontier;
  const ChosenRows chosen{matrix,
                          frontier.names.data(),
                          choice.rows.first,
                          frontier.inside,
                          frontier.lower,
                          frontier.own,
                          count_lower(choice.ghosts, choice.columns),
                          choice.is_transposed || choice.onward.size > 0,
                          choice.is_transposed};
  const Index rows = frontier.size();
  const Array<Index> offered_starts(device, "sheaf::boundary::starts", std::size_t(rows) + 1);
  Index* const starts = offered_starts.data();
  backend::for_each_task(
      device, "sheaf::boundary::lengths", rows, SHEAF_LAMBDA(Offset row) {
        const Runs runs = chosen.runs(static_cast<Index>(row));
        starts[row] = runs.remote_count + runs.middle_count;
      });
  const DeviceCsrView offered{rows, 0, count_to_starts(Tag{}, device, starts, rows, too_many), starts};

  const Numbering numbering(device, choice.columns, choice.ghosts, matrix.arrivals);
  const GlobalOrder places = numbering.places;
  const Array<Index> ghost_table = places_of(device, places, upload_names(device, choice.ghosts));
  const Array<Flag> key_flags =
      make_flags(Backend{}, device, narrow(Offset{places.share.count} + numbering.size, too_many));
  const Array<Flag> entry_flags = make_flags(Backend{}, device, offered.entries);
  const Array<Index> pairs(device, "sheaf::boundary::offered", 2 * std::size_t(offered.entries));
  Index* const keys = pairs.data();
  Index* const offered_sources = keys + offered.entries;
  const Offer offer{chosen, places,          ghost_table.data(), choice.onward.view(),
                    keys,   offered_sources, entry_flags.data(), key_flags.data()};
  backend::for_each_task(
      device, "sheaf::boundary::offer", divide_up(offered.entries, run_length), SHEAF_LAMBDA(Offset run) {
        walk_run<run_length>(offered, run,
                             [&](Index row, Index begin, Index end) { offer.entries(row, starts[row], begin, end); });
      });

  const Subset used_keys = flagged(Backend{}, device, key_flags);
  const Subset kept = flagged(Backend{}, device, entry_flags);
  Array<Index> column_indices(device, "sheaf::boundary::columns", kept.size);
  Array<Index> entry_sources = members(Backend{}, device, kept);
  Index* const columns = column_indices.data();
  Index* const sources = entry_sources.data();
  const Subset::View used = used_keys.view();
  backend::for_each_task(
      device, "sheaf::boundary::keep", kept.size, SHEAF_LAMBDA(Offset k) {
        columns[k] = used.below(keys[sources[k]]);
        sources[k] = offered_sources[sources[k]];
      });
  return {{used_keys.size, starts_in(device, kept, starts, rows), std::move(column_indices)},
          std::move(entry_sources),
          reached(device, used_keys, places)};
}

template <class Tag>
Assembly Boundary<Tag>::assemble(Device& device, const Contributions& given) {
  const Numbering numbering(device, given.columns, given.made_columns.ghosts, given.arrivals);
  const GlobalOrder places = numbering.places;
  const Index rows = given.rows.count;
  const SortKeys keys = keys_of(device, given, places);
  KeyGroups sorted =
      sort_keys(device, keys, narrow(2 * Offset{rows}, too_many), numbering.size, given.arrivals.entries == 0);

  const auto count = static_cast<Index>(sorted.items.size());
  const Array<Flag> head_flags = make_flags(Backend{}, device, narrow(Offset{count} + 1, too_many));
  const Array<Flag> ghost_flags = make_flags(Backend{}, device, places.ghost_count);
  Flag* const is_head = head_flags.data();
  Flag* const is_used = ghost_flags.data();
  Index* const order = sorted.items.data();
  const Index* const group = keys.groups.data();
  const Index* const place = keys.places.data();
  backend::for_each_task(
      device, "sheaf::boundary::heads", Offset{count} + 1, SHEAF_LAMBDA(Offset k) {
        is_head[k] =
            k == 0 || k == count || place[order[k]] != place[order[k - 1]] || group[order[k]] != group[order[k - 1]];
        if (k < count && !places.is_own(place[order[k]])) publish(is_used + places.ghost_at(place[order[k]]), Flag{1});
      });
  const Subset heads = flagged(Backend{}, device, head_flags);
  const Subset used_ghosts = flagged(Backend{}, device, ghost_flags);

  Array<Index> owned_starts = starts_in(device, heads, sorted.starts.data(), rows);
  const Index owned_entries = download(device, owned_starts.data() + rows, 1)[0];
  Array<Index> remote_starts = starts_in(device, heads, sorted.starts.data() + rows, rows, owned_entries);
  Array<Index> owned_columns(device, "sheaf::boundary::columns", owned_entries);
  Array<Index> remote_columns(device, "sheaf::boundary::columns", heads.size - 1 - owned_entries);
  Array<Index> term_starts = members(Backend{}, device, heads);
  Index* const owned = owned_columns.data();
  Index* const remote = remote_columns.data();
  const Index* const starts = term_starts.data();
  const Subset::View used = used_ghosts.view();
  backend::for_each_task(
      device, "sheaf::boundary::columns", heads.size - 1, SHEAF_LAMBDA(Offset k) {
        const Index at = place[order[starts[k]]];
        if (k < owned_entries) {
          owned[k] = at - places.lower;
        } else {
          remote[k - owned_entries] = used.below(places.ghost_at(at));
        }
      });
  const Index kept = given.kept;
  const Index sent = given.made.entries - kept;
  backend::for_each(
      device, "sheaf::boundary::sources", sent > 0 ? count : 0,
      SHEAF_LAMBDA(Offset k) { order[k] += order[k] < kept ? 0 : sent; });

  Assembly assembly{{given.columns.count, std::move(owned_starts), std::move(owned_columns)},
                    {used_ghosts.size, std::move(remote_starts), std::move(remote_columns)},
                    {},
                    {owned_entries, std::move(term_starts), std::move(sorted.items)}};
  for (const Index ghost : members(Backend{}, device, used_ghosts).to_host())
    assembly.ghosts.push_back(numbering.ghosts[ghost]);
  return assembly;
}

template <class Tag>
void Boundary<Tag>::name(Device& device, const Index* columns, Index count, const Name* names, Offset first,
                         Name* into) {
  backend::for_each_task(
      device, "sheaf::boundary::name", count, SHEAF_LAMBDA(Offset k) {
        into[k] = names != nullptr ? names[columns[k]] : static_cast<Name>(first + columns[k]);
      });
}

template <class Tag>
void Boundary<Tag>::renumber(Device& device, const Index* columns, Index count, const Index* numbers, Index* into) {
  backend::gather(device, "sheaf::boundary::renumber", count, into, numbers, columns);
}

template <class Tag>
void Boundary<Tag>::gather(Device& device, const Parts& matrix, const Array<Index>& sources, Scalar* into) {
  const Parts parts = matrix;
  const Index* const from = sources.data();
  // A CPU copies a run of neighbouring entries at once.
  constexpr Index run_length = is_gpu ? 1 : 16;
  const auto count = static_cast<Index>(sources.size());
  backend::for_each_task(
      device, "sheaf::boundary::gather", divide_up(count, run_length), SHEAF_LAMBDA(Offset run) {
        const Offset first = run * run_length;
        if (run_length > 1 && first + run_length <= count && from[first] <= parts.owned.entries - run_length) {
          Index gaps = 0;
          for (Index i = 0; i < run_length; ++i) gaps |= from[first + i] ^ (from[first] + i);
          if (gaps == 0) {
            std::memcpy(into + first, parts.owned.values + from[first], run_length * sizeof(Scalar));
            return;
          }
        }
        for (Offset k = first; k < first + run_length && k < count; ++k) {
          const Index later = from[k] - parts.owned.entries;
          into[k] = later < 0                      ? parts.owned.values[from[k]]
                    : later < parts.remote.entries ? parts.remote.values[later]
                                                   : parts.arrivals.values[later - parts.remote.entries];
        }
      });
}

template <class Tag>
void Boundary<Tag>::sum(Device& device, const Summation& summation, const Scalar* values, Scalar* owned,
                        Scalar* remote) {
  const Index* const starts = summation.starts.data();
  const Index* const sources = summation.sources.data();
  const Index owned_entries = summation.owned_entries;
  backend::for_each_task(
      device, "sheaf::boundary::sum", Offset(summation.starts.size()) - 1, SHEAF_LAMBDA(Offset k) {
        Scalar total = values[sources[starts[k]]];
        for (Index term = starts[k] + 1; term < starts[k + 1]; ++term) total += values[sources[term]];
        *(k < owned_entries ? owned + k : remote + (k - owned_entries)) = total;
      });
}

template struct Boundary<Backend>;

}  // namespace sheaf::product
