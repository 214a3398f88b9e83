#include "solvers/amg/strength.hpp"

#include "kernels/sparse/entry_loop.hpp"
#include "solvers/amg/crew_loop.hpp"

namespace sheaf::amg {
namespace {

using backend::Crew;

/// A node is left out if its connections add up to less than this share of its diagonal. Smoothing alone serves it.
constexpr Scalar least_coupling = 0.1;
/// Between what is strong and what is not noticeable.
constexpr Scalar signature_gap = 4;

struct Union {
  SHEAF_INLINE unsigned operator()(unsigned a, unsigned b) const { return a | b; }
};

/// Connections with the sign opposite to the diagonal's. Stretched finite elements have large ones of the other sign,
/// which are not strong.
struct Connections {
  /// The reciprocal of the strongest.
  Scalar scale;
  /// Their sum over the diagonal.
  Scalar coupling;
};

SHEAF_TEAM_INLINE Connections connections(const SplitRows& weights, Index node, const Crew& crew) {
  Scalar diagonal = 0;
  Scalar below = 0;
  Scalar above = 0;
  Scalar sum = 0;
  Scalar magnitudes = 0;
  walk(weights, node, crew, [&](const Entry& entry) {
    const Scalar other = entry.column == node ? 0 : entry.value;
    diagonal += entry.value - other;
    below = Larger{}(below, -other);
    above = Larger{}(above, other);
    sum += other;
    magnitudes += std::fabs(other);
  });
  diagonal = crew.combine(diagonal, Add{});
  const Scalar sign = diagonal > 0 ? -1 : 1;
  const Scalar scale = sign / crew.combine(diagonal > 0 ? below : above, Larger{});
  const Scalar coupling = crew.combine(magnitudes + sign * sum, Add{}) / (2 * std::fabs(diagonal));
  return is_finite(scale) && is_finite(coupling) ? Connections{scale, coupling} : Connections{0, 0};
}

SHEAF_TEAM_INLINE Signature signature(const SplitRows& weights, Index node, const Crew& crew, Connections found,
                                      Scalar threshold) {
  Signature bits{0, 0};
  walk(weights, node, crew, [&](const Entry& entry) {
    const Scalar share = entry.value * found.scale;
    bits.strong |= unsigned{share > threshold} << (entry.place & 31);
    bits.noticeable |= unsigned{share * signature_gap > threshold} << (entry.place & 31);
  });
  return {crew.combine(found.coupling >= least_coupling ? bits.strong : 0, Union{}),
          crew.combine(found.coupling * signature_gap >= least_coupling ? bits.noticeable : 0, Union{})};
}

template <int Capacity, bool IsExact>
void condense_blocks(Device& device, const NodeRows& nodes, const DeviceCsrView& part, Index first_column,
                     const DeviceCsrView& pattern, Scalar* weights) {
  backend::for_each_crew(
      device, "sheaf::amg::condense", {pattern, {}}, SHEAF_LAMBDA(Index node, const Crew& crew) {
        const int traced = IsExact ? Capacity : nodes.traced;
        const int size = nodes.block_size;
        const auto candidates = [&](Offset row) { return nodes.candidates.values + row * nodes.candidates.count; };
        // Each candidate counts alike, whatever its units.
        Scalar factors[Capacity] = {};
        for (Index row = node * size; row < (node + 1) * size; ++row) {
          const Scalar diagonal = 1 / nodes.inverse_diagonal[row];
          for (int c = 0; c < traced; ++c) factors[c] += candidates(row)[c] * candidates(row)[c] * diagonal;
        }
        Scalar magnitude = 0;
        for (int c = 0; c < traced; ++c) {
          magnitude += std::fabs(factors[c]);
          factors[c] = factors[c] != 0 ? 1 / factors[c] : 0;
        }
        const Index blocks = crew.is_needed ? pattern.length(node) : 0;
        for (Index place = crew.lane; place < blocks; place += crew.width) {
          const Index block = pattern.row_starts[node] + place;
          const Index begin = pattern.column_indices[block] * size;
          Scalar energies[Capacity] = {};
          for (Index row = node * size; row < (node + 1) * size; ++row) {
            const bool is_full = part.length(row) == Offset{blocks} * size;
            Index k = is_full ? part.row_starts[row] + place * size : part.first_from(row, begin);
            for (const Index end = is_full ? k + size : part.first_from(row, begin + size); k < end; ++k) {
              const Scalar* const right = candidates(first_column + part.column_indices[k]);
              for (int c = 0; c < traced; ++c) energies[c] += candidates(row)[c] * part.values[k] * right[c];
            }
          }
          Scalar sum = 0;
          for (int c = 0; c < traced; ++c) sum += Larger{}(-energies[c] * factors[c], 0);
          weights[block] = first_column + begin == node * size ? magnitude : -magnitude * sum / traced;
        }
      });
}

void scale_part(Device& device, DeviceCsrView& part, const Scalar* rows, const Scalar* columns, Scalar* values) {
  const DeviceCsrView given = part;
  backend::for_each_entry(
      device, "sheaf::amg::scale", given,
      SHEAF_LAMBDA(Index row, Index k) { values[k] = rows[row] * given.values[k] * columns[given.column_indices[k]]; });
  part.values = values;
}

}  // namespace

template <class Tag>
void Strength<Tag>::condense(Device& device, const NodeRows& nodes, const DeviceCsrView& part, Index first_column,
                             const DeviceCsrView& pattern, Scalar* weights) {
  // Three is by far the most common count, and its sums stay in registers.
  if (nodes.traced == 3) return condense_blocks<3, true>(device, nodes, part, first_column, pattern, weights);
  condense_blocks<max_candidates, false>(device, nodes, part, first_column, pattern, weights);
}

template <class Tag>
SplitRows Strength<Tag>::scale(Device& device, const SplitRows& matrix, const Scalar* shape, Scalar* values) {
  SplitRows scaled = matrix;
  scale_part(device, scaled.owned, shape, shape, values);
  scale_part(device, scaled.remote, shape, shape + matrix.owned.columns, values + matrix.owned.entries);
  return scaled;
}

template <class Tag>
void Strength<Tag>::weigh(Device& device, const SplitRows& weights, Scalar threshold, Scalar* scales,
                          Signature* signatures) {
  backend::for_each_crew(
      device, "sheaf::amg::weigh", weights, SHEAF_LAMBDA(Index node, const Crew& crew) {
        const Connections found = connections(weights, node, crew);
        if (crew.leads()) scales[node] = found.coupling >= least_coupling ? found.scale : 0;
        if (signatures == nullptr) return;
        const Signature bits = signature(weights, node, crew, found, threshold);
        if (crew.leads()) signatures[node] = bits;
      });
}

template <class Tag>
Index Strength<Tag>::count_changes(Device& device, const SplitRows& weights, Scalar threshold,
                                   const Signature* signatures) {
  const Array<Index> counter(device, "sheaf::amg::changes", std::vector<Index>{0});
  Index* const changes = counter.data();
  backend::for_each_crew(
      device, "sheaf::amg::count_changes", weights, SHEAF_LAMBDA(Index node, const Crew& crew) {
        const Signature now = signature(weights, node, crew, connections(weights, node, crew), threshold);
        const Signature then = signatures[node];
        if (crew.leads() && ((now.strong & ~then.noticeable) | (then.strong & ~now.noticeable)) != 0)
          add_atomically(changes, 1);
      });
  return counter.to_host()[0];
}

template struct Strength<Backend>;

}  // namespace sheaf::amg
