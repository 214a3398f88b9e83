#include "kernels/product/team_leads.hpp"

#include "kernels/backend/array_loops.hpp"
#include "kernels/backend/atomics.hpp"
#include "kernels/product/team_crew.hpp"

namespace sheaf::product {
namespace {

using Chunk = LeadLists::Chunk;

/// A crew counts a chunk's leads, or writes them. A lead is an entry of the left factor with a stretch that it reaches.
struct FindLeads {
  Operands operands;
  Index stretch;
  Index* counts = nullptr;
  Index* stretches = nullptr;
  Index* entries = nullptr;
  const Chunk* chunks = nullptr;
  Offset chunk_count = 0;

  /// A long row of the right factor is taken to reach them all.
  template <class Visit>
  SHEAF_TEAM_INLINE void for_each_stretch(const LongRow& own, Index entry, const Visit& visit) const {
    if (entry >= own.left_entries) return;
    const Blocks& right = operands.right;
    const Index middle = operands.left.column_indices[operands.left.row_starts[own.row] + entry];
    if (right.length(middle) > greater(32, own.stretches / 8)) {
      for (Index number = 0; number < own.stretches; ++number) visit(number);
      return;
    }
    const Index* const columns = operands.result.column_indices + operands.result.row_starts[own.row];
    const Index length = operands.result.length(own.row);
    Index passed = 0;
    for (Index k = right.row_starts[middle]; k < right.row_starts[middle + 1] && passed < length; ++k) {
      const Index column = right.column_indices[k];
      if (column < columns[passed]) continue;
      const Index number =
          lesser(passed + count_below(columns + passed, length - passed, column), length - 1) / stretch;
      visit(number);
      passed = number + 1 < own.stretches ? (number + 1) * stretch : length;
    }
  }

  SHEAF_TEAM_INLINE void operator()(const gpu::Team& team) const {
    const Crew crew(team, gpu::lanes);
    if (crew.number() >= chunk_count) return;
    const Chunk chunk = chunks[crew.number()];
    Index found = 0;
    for (Index i = crew.lane; i < Chunk::size; i += gpu::lanes)
      for_each_stretch(chunk.of, chunk.first + i, [&](Index /*number*/) { ++found; });
    Index total = 0;
    Index place = chunk.first_lead + crew.scan(found, total);
    if (counts != nullptr) {
      if (crew.lane == 0) counts[crew.number()] = total;
      return;
    }
    for (Index i = crew.lane; i < Chunk::size; i += gpu::lanes) {
      for_each_stretch(chunk.of, chunk.first + i, [&](Index number) {
        stretches[place] = chunk.first_stretch + number;
        entries[place++] = chunk.first + i;
      });
    }
  }

  void launch(const Workspace& workspace, std::span<const Chunk> on_host) {
    const Array<Chunk> held = workspace.copy("sheaf::product::chunks", on_host);
    chunks = held.data();
    chunk_count = std::ssize(on_host);
    gpu::launch_teams<256>(workspace.device, "sheaf::product::find_leads",
                           teams_for(workspace.device, chunk_count, gpu::lanes, 0), *this);
  }
};

/// The most that making a section's bin takes, mainly to sort the leads.
std::size_t bytes_to_list(std::size_t leads, std::size_t stretches, std::size_t chunks) {
  return (16 << 10) + 32 * leads + (sizeof(Portion) + sizeof(Index)) * stretches + sizeof(Chunk) * chunks;
}

}  // namespace

LeadLists::LeadLists(const Workspace& workspace, std::size_t bytes, const Operands& operands, Index stretch,
                     std::vector<LongRow> rows)
    : stretch_(stretch) {
  std::ranges::sort(rows, {}, &LongRow::row);
  std::vector<Chunk> chunks;
  for (const LongRow& row : rows) {
    for (Index i = 0; i < divide_up(row.left_entries, Chunk::size); ++i) chunks.push_back({row, i * Chunk::size});
  }
  std::vector<Index> counts(chunks.size());
  const std::size_t at_once = bytes / (sizeof(Chunk) + sizeof(Index));
  for (std::size_t first = 0; first < chunks.size(); first += at_once) {
    const auto found = workspace.array<Index>("sheaf::product::lead_counts", std::min(at_once, chunks.size() - first));
    FindLeads{operands, stretch, found.data()}.launch(workspace, {&chunks[first], found.size()});
    found.download(&counts[first]);
  }

  // The cap also keeps a section's counts within Index.
  const std::size_t section_bytes = std::min(bytes / 2, std::size_t{8} << 30);
  for (auto count = counts.begin(); Chunk chunk : chunks) {
    const auto has_room = [&](const Section& last) {
      return bytes_to_list(last.leads + *count, last.stretches + (chunk.first == 0 ? chunk.of.stretches : 0),
                           last.chunks.size() + 1) <= section_bytes;
    };
    if (sections_.empty() || !has_room(sections_.back())) sections_.emplace_back();
    Section& section = sections_.back();
    if (section.chunks.empty() || chunk.first == 0) section.stretches += chunk.of.stretches;
    chunk.first_stretch = section.stretches - chunk.of.stretches;
    chunk.first_lead = std::exchange(section.leads, section.leads + *count++);
    section.chunks.push_back(chunk);
  }
  std::size_t kept = 0;
  for (Section& section : sections_) {
    Bin bin = make_bin(workspace, operands, section);
    kept += bin.bytes();
    if (kept > bytes / 2) break;
    section.bin = std::move(bin);
  }
}

Bin LeadLists::make_bin(const Workspace& workspace, const Operands& operands, const Section& section) const {
  Device& device = workspace.device;
  workspace.require(bytes_to_list(section.leads, section.stretches, section.chunks.size()));
  Bin bin{.longest_result = stretch_};
  std::vector<Index> starts(std::size_t(section.stretches) + 1);
  if (section.leads > 0) {
    const auto stretches = workspace.array<Index>("sheaf::product::lead_stretches", section.leads);
    const auto entries = workspace.array<Index>("sheaf::product::lead_entries", section.leads);
    FindLeads{operands, stretch_, nullptr, stretches.data(), entries.data()}.launch(workspace, section.chunks);
    KeyGroups groups = group_by_key(Gpu{}, device, stretches.data(), section.leads, section.stretches);
    bin.leads = std::move(groups.items);
    gpu::gather(device, "sheaf::product::sort_leads", section.leads, bin.leads.data(), entries.data(),
                bin.leads.data());
    groups.starts.download(starts.data());
  }

  const Index walk = std::max(1024, section.leads / (32 * device.properties().processors));
  std::vector<Portion> portions;
  for (const Chunk& chunk : section.chunks) {
    const bool adds = chunk.first > 0;
    if (adds && &chunk != &section.chunks.front()) continue;
    for (Index number = 0; number < chunk.of.stretches; ++number) {
      const Index* const range = &starts[chunk.first_stretch + number];
      if (adds && range[0] == range[1]) continue;
      const Portion whole{chunk.of.row, number * stretch_, range[0], range[1], adds};
      const int parts = Portion::parts_for(range[1] - range[0], walk);
      for (int part = 0; part < parts; ++part) portions.push_back(whole.piece(part, parts));
    }
  }
  const auto wholes = std::ranges::stable_partition(portions, [](const Portion& portion) { return portion.parts > 1; });
  bin.count = static_cast<Index>(portions.size());
  bin.portions = workspace.copy<Portion>("sheaf::product::portions", portions);
  bin.allocate_parts(workspace, bin.count - Index(wholes.size()), operands.result.height * operands.result.width);
  return bin;
}

void LeadLists::for_each_bin(const Workspace& workspace, const Operands& operands,
                             const std::function<void(const Bin&)>& body) const {
  for (const Section& section : sections_) {
    section.bin.longest_result > 0 ? body(section.bin) : body(make_bin(workspace, operands, section));
  }
}

std::size_t LeadLists::bytes() const {
  std::size_t bytes = 0;
  for (const Section& section : sections_) bytes += section.bin.bytes();
  return bytes;
}

}  // namespace sheaf::product
