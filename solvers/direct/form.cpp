#include "solvers/direct/form.hpp"

#include <bit>

#include "kernels/graph/locality.hpp"

namespace sheaf {
namespace {

/// The time that a factorisation and a solve take for each product, stored entry and step, relative to each other.
struct Costs {
  double product;
  double entry;
  double step;
  double of(double products, double entries, double steps) const {
    return product * products + entry * entries + step * steps;
  }
};

struct DeviceCosts {
  Costs dense;
  Costs band;
  Costs sparse;
};
constexpr DeviceCosts cpu_costs{{0.7, 8, 40}, {1.3, 6, 60}, {2, 24, 80}};
constexpr DeviceCosts gpu_costs{{0.15, 22, 0}, {1, 15, 400}, {1, 50, 600}};

std::vector<Place> places_of(const ValuePattern& pattern) {
  if (!pattern.is_dense) return pattern.places;
  std::vector<Place> places;
  for (Index k = 0; k < pattern.values(); ++k)
    places.push_back({std::uint16_t(k % pattern.rows), std::uint16_t(k / pattern.rows)});
  return places;
}

dense::Bands bands_of(const ValuePattern& pattern) {
  if (pattern.is_dense) return {pattern.rows - 1, pattern.rows - 1};
  // With a band on each side, an entry that is not finite always reaches a pivot.
  dense::Bands bands{pattern.rows > 1, pattern.rows > 1};
  for (const auto [row, column] : pattern.places)
    bands = {std::max(bands.lower, row - column), std::max(bands.upper, column - row)};
  return bands;
}

std::size_t append(std::vector<Index>& tables, const std::vector<Index>& table) {
  tables.insert(tables.end(), table.begin(), table.end());
  return tables.size() - table.size();
}

Form sparse_form(const std::vector<Place>& places, const Elimination& plan, bool symmetric,
                 std::vector<Index>& tables) {
  const Index n = static_cast<Index>(plan.diagonals.size());
  std::vector<Index> where(std::size_t(n) * n);
  Index count = 0;
  for (Index j = 0; j < n; ++j) {
    for (Index e = plan.starts[j]; e < plan.starts[j + 1]; ++e) {
      const Index i = plan.rows[e];
      where[i + j * n] = symmetric && i < j ? where[j + i * n] : count++;
    }
  }
  const std::vector<Index> step_of_row = inverse_order(plan.order.rows, n);
  const std::vector<Index> step_of_column = inverse_order(plan.order.columns, n);
  std::vector<Index> targets(places.size(), dense::SparseTables::unused);
  for (std::size_t k = 0; k < places.size(); ++k) {
    if (places[k].row == Place::unused) continue;
    const Index i = step_of_row[places[k].row];
    const Index j = step_of_column[places[k].column];
    targets[k] = symmetric && i < j ? ~where[i + j * n] : where[i + j * n];
  }
  return {Storage::sparse,
          n,
          {},
          count,
          1,
          plan.order,
          {append(tables, plan.order.rows), append(tables, plan.order.columns), append(tables, plan.starts),
           append(tables, plan.diagonals), append(tables, plan.rows), append(tables, where), append(tables, targets)}};
}

}  // namespace

void check_member_size(const Member& member, Index limit, const char* kind) {
  if (member.rows <= limit) return;
  throw Error(Error::Cause::unsupported, "the member at row " + std::to_string(member.first_row) + " has " +
                                             std::to_string(member.rows) + " rows, over the limit of " +
                                             std::to_string(limit) + " for " + kind);
}

Form choose_form(const Device& device, const DirectSettings& settings, bool may_be_sparse, const MemberGroup& group,
                 Offset first_row, std::vector<Index>& tables) {
  const ValuePattern& pattern = *group.pattern;
  const Index n = pattern.rows;
  const bool is_lu = settings.factorization == Factorization::lu;
  const bool is_cholesky = settings.factorization == Factorization::cholesky;
  Storage storage = is_lu || is_cholesky ? settings.storage : Storage::dense;
  if (storage == Storage::band && is_cholesky) storage = Storage::sparse;
  if (storage == Storage::sparse && !may_be_sparse) storage = Storage::automatic;

  const DeviceCosts& costs = device.is_gpu() ? gpu_costs : cpu_costs;
  const dense::Bands bands = bands_of(pattern);
  const double size = n;
  const double dense_cost = costs.dense.of(size * size * size / 3, size * size, size);
  const double band_cost =
      costs.band.of(size * bands.lower * (bands.upper + bands.lower / 2.0), size * bands.storage_rows(), size);
  const bool prefers_band = is_lu && (band_cost < dense_cost || n > max_dense_rows);

  // A sparse member's tables have an index for each pair of rows, which only enough members make up for.
  const auto repays_tables = [&](double entries) { return entries * double(group.members.size()) >= 4 * size * size; };
  const bool worth_analysing = storage == Storage::automatic && may_be_sparse && n <= max_sparse_rows &&
                               repays_tables(std::min(8.0 * pattern.values(), size * size)) &&
                               costs.sparse.of(0, pattern.values(), size) < (prefers_band ? band_cost : dense_cost);
  if (storage == Storage::sparse || worth_analysing) {
    check_member_size({first_row, n}, max_sparse_rows, "sparse factors");
    const std::vector<Place> places = places_of(pattern);
    const bool is_given = !pattern.order.rows.empty();
    const bool reorders =
        !is_given && settings.ordering == Ordering::minimum_degree && settings.storage != Storage::band;
    const Elimination plan =
        plan_elimination(places, is_given ? pattern.order : diagonal_order(n, places, is_lu), reorders);
    const auto fill = double(plan.rows.size());
    if (storage == Storage::sparse || (repays_tables(fill) && costs.sparse.of(double(plan.products), fill, size) <
                                                                  (prefers_band ? band_cost : dense_cost))) {
      return sparse_form(places, plan, is_cholesky, tables);
    }
  }

  Form form{Storage::dense, n, {}, n, n};
  if (storage == Storage::band || (storage == Storage::automatic && prefers_band)) {
    form = {Storage::band, n, bands, bands.storage_rows(), n};
    constexpr Offset most_entries = Offset{3} * max_dense_rows * max_dense_rows;
    check_member_size({first_row, n}, static_cast<Index>(most_entries / form.factor_rows),
                      "factors with its bandwidth");
  } else {
    check_member_size({first_row, n}, max_dense_rows, "dense factors");
  }
  form.has_places = !pattern.is_dense || form.storage == Storage::band;
  form.tables[0] = tables.size();
  if (!form.has_places) return form;
  for (const Place place : places_of(pattern)) tables.push_back(std::bit_cast<Index>(place));
  // A pattern without entries still needs an address.
  if (pattern.values() == 0) tables.push_back(0);
  return form;
}

dense::ExpandKernel Form::expansion(const Index* all, const DirectSettings& settings) const {
  return {has_places ? reinterpret_cast<const Place*>(all + tables[0]) : nullptr, storage == Storage::band, bands,
          settings.factorization == Factorization::cholesky};
}

dense::SparseTables Form::sparse_tables(const Index* all, const DirectSettings& settings) const {
  return {rows,
          settings.factorization == Factorization::cholesky,
          all + tables[0],
          all + tables[1],
          all + tables[2],
          all + tables[3],
          all + tables[4],
          all + tables[5],
          all + tables[6]};
}

}  // namespace sheaf
