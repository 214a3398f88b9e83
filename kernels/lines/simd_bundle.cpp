#include "kernels/lines/simd_bundle.hpp"

namespace sheaf::simd_lines {
namespace {

/// Of a buffer: a quarter of a small second cache.
constexpr Offset most_scalars = 16384;
/// Shorter lines are near enough to their neighbours.
constexpr Index least_length = 4;
/// How many steps ahead to ask for rows. The hardware does not foresee the jump from one step to the next.
constexpr Index step_lead = 2;

}  // namespace

Bundle::Bundle(std::span<const LinePack> packs, int size) : packs_(packs.first(1)), size_(size) {
  const LinePack& first = packs.front();
  if (size > 1 || first.is_lone() || first.lengths[0] < least_length) return;
  length_ = first.lengths[0];
  first_row_ = first.rows[0][0];
  line_step_ = first.rows[1][0] - first_row_;
  row_step_ = first.rows[0][1] - first_row_;
  const Offset fitting = std::max<Offset>(1, most_scalars / (Offset{length_} * pack_lanes));
  const Offset most = std::min<Offset>(runs_across() ? fitting : 1, std::ssize(packs));
  Offset count = 0;
  while (count < most && continues_with(packs[count], count * pack_lanes)) ++count;
  if (count == 0) length_ = 0;
  if (count > 1) packs_ = packs.first(count);
}

Offset Bundle::work_scalars() const {
  return buffer_scalars() + work_values(packs_[0], size_) * (packs_[0].is_lone() ? 1 : pack_lanes);
}

bool Bundle::continues_with(const LinePack& pack, Offset first_line) const {
  if (pack.lengths[pack_lanes - 1] != length_) return false;
  for (int lane = 0; lane < pack_lanes; ++lane) {
    const Offset start = first_row_ + (first_line + lane) * line_step_;
    for (Index step = 0; step < length_; ++step) {
      if (pack.rows[lane][step] != start + step * row_step_) return false;
    }
  }
  return true;
}

template <class Ask, class Visit>
SHEAF_INLINE void Bundle::for_each_row(const Ask& ask, const Visit& visit) const {
  const Offset packs = std::ssize(packs_);
  const Offset line_step = line_step_;
  const Offset row_step = row_step_;
  const Offset place_step = pack_step();
  const Index length = length_;
  if (runs_across()) {
    for (Index step = 0; step < length; ++step) {
      Offset row = first_row_ + step * row_step;
      for (Offset pack = 0; pack < packs; ++pack) {
        if (step + step_lead < length) ask(row + step_lead * row_step);
        SHEAF_UNROLL
        for (int lane = 0; lane < pack_lanes; ++lane, row += line_step)
          visit(static_cast<Index>(row), pack * place_step + Offset{step} * pack_lanes + lane);
      }
    }
    return;
  }
  for (int lane = 0; lane < pack_lanes; ++lane) {
    Offset row = first_row_ + lane * line_step;
    for (Index step = 0; step < length; ++step, row += row_step)
      visit(static_cast<Index>(row), Offset{step} * pack_lanes + lane);
  }
}

void Bundle::update(const LineUpdate& update, std::span<const Index> places, Scalar* work) const {
  if (length_ == 0 || !update.has_residual()) {
    for (const LinePack& pack : packs_) solve_pack(pack, size_, update, work);
    return;
  }
  Scalar* const buffer = work;
  // A copy that no store can change.
  const LineUpdate own = update;
  const auto ask = [&](Offset row) {
    prefetch(own.b + row);
    prefetch(own.old + row);
    __builtin_prefetch(own.off_line.ranges + row);
  };
  for_each_row(ask, [&](Index row, Offset place) { buffer[place] = own.residual<1>(row, 0, 1); });
  Scalar* part = buffer;
  for (LinePack pack : packs_) {
    for (int lane = 0; lane < pack_lanes; ++lane) pack.rows[lane] = &places[lane * (places.size() / pack_lanes)];
    solve_pack(pack, 1, {.b = part, .x = part, .transposed = own.transposed}, work + buffer_scalars());
    part += pack_step();
  }
  for_each_row([&](Offset row) { prefetch(own.x + row); },
               [&](Index row, Offset place) { own.finish(row, buffer[place]); });
}

void Bundle::add_rows_as_visited(std::vector<Index>& rows) const {
  if (length_ > 0)
    return for_each_row([](Offset /*row*/) {}, [&](Index row, Offset /*place*/) { rows.push_back(row); });
  const LinePack& pack = packs_[0];
  for (Index step = 0; step < pack.lengths[0]; ++step) {
    for (int lane = 0; step < pack.lengths[lane]; ++lane) rows.push_back(pack.rows[lane][step]);
  }
}

std::vector<Index> buffer_places(Index length) {
  std::vector<Index> places;
  for (int lane = 0; lane < pack_lanes; ++lane) {
    for (Index step = 0; step < length; ++step) places.push_back(step * pack_lanes + lane);
  }
  return places;
}

}  // namespace sheaf::simd_lines
