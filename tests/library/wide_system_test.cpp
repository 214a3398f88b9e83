// The wide solver's own preconditioners against their definitions, and its waves.
#include "solvers/krylov/wide_system.hpp"

#include <map>
#include <numeric>

#include "tests/library/repeats.hpp"
#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {

using problems::block_diagonal;
using Rows = std::vector<std::map<Index, Scalar>>;
using Keep = std::function<bool(Index row, Index column)>;

/// Repeats are added up, and every row has a diagonal.
Rows entries_of(const CsrView& matrix, const Keep& keep) {
  Rows rows(matrix.rows);
  for (Index i = 0; i < matrix.rows; ++i) {
    rows[i][i] = 0;
    for (Index k = 0; k < matrix.length(i); ++k) {
      if (keep(i, matrix.columns_of(i)[k])) rows[i][matrix.columns_of(i)[k]] += matrix.values_of(i)[k];
    }
  }
  return rows;
}

Scalar pivot(Scalar value) { return value == 0 ? 1 : value; }

/// With `fills`, this is an exact solve.
Values eliminate(Rows rows, Values z, bool fills) {
  for (Index i = 0; i < std::ssize(rows); ++i) {
    for (auto entry = rows[i].begin(); entry->first < i; ++entry) {
      const Index k = entry->first;
      const Scalar multiplier = entry->second / pivot(rows[k][k]);
      for (const auto& [j, value] : rows[k]) {
        if (j > k && (fills || rows[i].contains(j))) rows[i][j] -= multiplier * value;
      }
      z[i] -= multiplier * z[k];
    }
  }
  for (Index i = Index(rows.size()) - 1; i >= 0; --i) {
    for (const auto& [j, value] : rows[i]) z[i] -= j > i ? value * z[j] : 0;
    z[i] /= pivot(rows[i][i]);
  }
  return z;
}

Values relax(const Rows& rows, const Values& r, const Scheme& scheme) {
  Values z(r.size());
  const auto visit = [&](Index i) {
    Scalar sum = r[i];
    for (const auto& [j, value] : rows[i]) sum -= j != i ? value * z[j] : 0;
    z[i] += scheme.omega * (sum / pivot(rows[i].at(i)) - z[i]);
  };
  for (Index i = 0; scheme.sweep != SorSweep::backward && i < std::ssize(r); ++i) visit(i);
  for (Index i = Index(r.size()) - 1; scheme.sweep != SorSweep::forward && i >= 0; --i) visit(i);
  return z;
}

/// Row i's rank starts at rank_start[i], and its blocks are counted from origin[i].
Values precondition(const Scheme& scheme, const Csr& matrix, Values r, const std::vector<Index>& rank_start,
                    const std::vector<Index>& origin) {
  const Keep same_rank = [&](Index i, Index j) { return rank_start[i] == rank_start[j]; };
  const Keep same_block = [&](Index i, Index j) {
    return origin[i] == origin[j] && (i - origin[i]) / scheme.block_size == (j - origin[j]) / scheme.block_size;
  };
  if (scheme.preconditioner == Preconditioner::ilu) return eliminate(entries_of(matrix, same_rank), r, false);
  if (scheme.preconditioner == Preconditioner::sor) return relax(entries_of(matrix, same_rank), r, scheme);
  if (scheme.preconditioner != Preconditioner::none) return eliminate(entries_of(matrix, same_block), r, true);
  const Rows rows = entries_of(matrix, [](Index, Index) { return true; });
  for (Index i = 0; i < matrix.rows(); ++i) {
    Scalar largest = 0;
    for (const auto& [j, value] : rows[i]) largest = std::max(largest, std::fabs(value));
    r[i] = std::ldexp(r[i], -std::ilogb(largest));
  }
  return r;
}

/// The first step of CG is a multiple of the preconditioned right-hand side.
void expect_parallel(const Values& x, const Values& z, const std::vector<Index>& rows) {
  const Index largest = std::ranges::max(rows, {}, [&](Index row) { return std::fabs(z[row]); });
  Values actual;
  Values expected;
  for (const Index row : rows) {
    actual.push_back(x[row] / x[largest]);
    expected.push_back(z[row] / z[largest]);
  }
  EXPECT_TRUE(are_close(actual, expected, 1e-12)) << "the member from row " << rows.front();
}

std::vector<Index> every(Index count) {
  std::vector<Index> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

/// All members of a matrix that every rank knows, with its rows split over the ranks.
struct Split {
  Split(const Csr& matrix, const Scheme& scheme, std::uint32_t seed)
      : first(own_range(matrix.rows(), seed).first),
        end(own_range(matrix.rows(), seed).second),
        block(split_rows(problems::rows_of(matrix, first, end), first, end - first)),
        members(find_members(world(), block)),
        system(device(), world(), scheme, false, block, members, every(members.count()), members.all_spanning() > 0,
               false),
        results(device(), "test", members.count()) {
    // Stale values must leave no trace.
    RowBlock stale = block;
    std::ranges::fill(stale.owned.values, NAN);
    system.set_values(stale, {});
    system.set_values(block, {});
  }

  Values solve(const Values& b, const KrylovSettings& settings, const SolveHooks& hooks = {}) {
    const Array<Scalar> own_b = on_device({b.begin() + first, b.begin() + end});
    x = on_device(Values(end - first, NAN));
    system.solve({settings, {own_b.data(), x.data()}, results.data(), members.count()}, hooks);
    return gather_all(x.to_host());
  }

  Index first;
  Index end;
  RowBlock block;
  Members members;
  WideSystem system;
  Array<MemberResult> results;
  Array<Scalar> x;
};

std::vector<Scheme> every_scheme() {
  const auto make = [](Preconditioner preconditioner, const KrylovOptions& options) {
    return Scheme{options, Method::cg, preconditioner};
  };
  return {make(Preconditioner::ilu, {}),
          make(Preconditioner::sor, {.omega = 1.3}),
          make(Preconditioner::sor, {.omega = 0.8, .sweep = SorSweep::forward}),
          make(Preconditioner::sor, {.sweep = SorSweep::backward}),
          make(Preconditioner::block_jacobi, {.block_size = 3}),
          make(Preconditioner::block_jacobi, {.block_size = max_jacobi_block, .equilibrate = true}),
          make(Preconditioner::jacobi, {.equilibrate = true}),
          make(Preconditioner::none, {.equilibrate = true})};
}

/// At least two waves on one thread, and on the emulated GPU.
Index rows_for_waves() { return is_slow() ? 36000 : 20000; }

class WideSolves : public testing::TestWithParam<Scheme> {
 protected:
  /// Members that hold a NaN are not compared.
  static void expect_first_step(const Csr& matrix, std::uint32_t seed) {
    Split split(matrix, GetParam(), seed);
    const Values b = random_vector(matrix.rows(), 3);
    const Values x = split.solve(b, {.relative_tolerance = 0, .max_iterations = 1});
    const std::vector<Offset> starts = gather_all(std::vector<Offset>(split.end - split.first, split.first));
    const std::vector<Index> rank_start(starts.begin(), starts.end());
    const Values z = precondition(GetParam(), matrix, b, rank_start, rank_start);
    const Values image = reference_product(matrix, b);
    for (const std::vector<Index>& rows : search_members(matrix)) {
      if (std::ranges::none_of(rows, [&](Index row) { return std::isnan(image[row]); })) expect_parallel(x, z, rows);
    }
  }
};

TEST_P(WideSolves, PreconditionALoneMember) {
  expect_first_step(with_repeats(dominant_matrix(300, 5, false, 1, 1)), 1);
}

TEST_P(WideSolves, PreconditionInterleavedMembersBesideANaN) {
  std::vector<Csr> kinds{dominant_matrix(70, 5, false, 1, 1), dominant_matrix(31, 4, false, 2, 2),
                         dominant_matrix(1, 1, false, 3, 3), dominant_matrix(100, 6, false, 4, 4)};
  kinds[1].values[5] = NAN;
  const Csr matrix = block_diagonal(kinds, 8);
  expect_first_step(matrix, 2);
  std::vector<Index> order = every(matrix.rows());
  std::shuffle(order.begin(), order.begin() + 300, std::mt19937(1));
  expect_first_step(permuted(matrix, order), 3);
}

TEST_P(WideSolves, PreconditionEachWave) {
  const std::vector<Csr> kinds{problems::grid(10, 7), problems::grid(11, 7)};
  expect_first_step(block_diagonal(kinds, rows_for_waves() / 1100), 4);
}

TEST_P(WideSolves, PreconditionChosenGroupsOfABatchAndItsTranspose) {
  const Csr sparse = dominant_matrix(2000, 3, false, 1, 1);
  const bool has_waves = !is_slow() || GetParam().preconditioner == Preconditioner::ilu;
  const std::vector<BatchGroup> groups{{BatchGroup::Form::dense, 2, 4},
                                       {BatchGroup::Form::band, 3, 20, 2, 1},
                                       {BatchGroup::Form::dense, 0, 9},
                                       {BatchGroup::Form::dense, 3, 5},
                                       {BatchGroup::Form::csr, has_waves ? rows_for_waves() / 1000 : 2, 2000, 0, 0,
                                        sparse.row_starts, sparse.column_indices},
                                       {BatchGroup::Form::dense, 2, 7}};
  Csr matrix;
  Values values;
  std::vector<Index> sizes;
  std::vector<Index> origin;
  std::vector<Index> chosen;
  for (const BatchGroup& group : groups) {
    for (Index member = 0; member < group.count; ++member) {
      if (group.rows > 5) chosen.push_back(Index(sizes.size()));
      sizes.push_back(group.rows);
      const Index first = matrix.rows();
      origin.insert(origin.end(), group.rows, first);
      Values own(group.values_per_member(), NAN);
      group.for_each_entry([&](Index i, Index j, Offset place) {
        if (first + i > matrix.rows()) matrix.end_row();
        own[place] = problems::uniform(matrix.values.size()) + (i == j ? 7 + i % 20 : 0);
        matrix.add(first + j, own[place]);
      });
      matrix.end_row();
      values.insert(values.end(), own.begin(), own.end());
    }
  }
  matrix.columns = matrix.rows();
  const Members members = consecutive_members(sizes, Offset{world().rank()} * matrix.rows());
  const Values b = random_vector(matrix.rows(), 5);
  const Array<Scalar> device_values = on_device(values);
  const Array<Scalar> device_b = on_device(b);
  const Array<MemberResult> results(device(), "test", sizes.size());
  for (const bool transposed : {false, true}) {
    WideSystem system(device(), world(), GetParam(), groups, transposed, members, chosen, false, false);
    system.set_values(device_values.data());
    const Array<Scalar> device_x = on_device(Values(b.size(), 7));
    system.solve({{.relative_tolerance = 0, .max_iterations = 1},
                  {device_b.data(), device_x.data()},
                  results.data(),
                  members.count()},
                 {});
    const Values x = device_x.to_host();
    const Values z = precondition(GetParam(), transposed ? transpose(matrix) : matrix, b, origin, origin);
    for (Index member = 0; member < members.count(); ++member) {
      const auto rows = members.rows_of(member);
      if (sizes[member] > 5) {
        expect_parallel(x, z, {rows.begin(), rows.end()});
      } else {
        for (const Index row : rows) EXPECT_EQ(x[row], 7);
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Each, WideSolves, testing::ValuesIn(every_scheme()));

TEST(WideSolvesWithIlu, CountAMissingDiagonalAsZero) {
  // The second pivot comes from elimination alone, so the factors are exact; the last is 0, and counts as 1.
  const Csr matrix = from_dense({{2, -1, 0, 0}, {1, 0, 0, 0}, {0, 0, 3, 0.125}, {0, 0, 0, 0}});
  const Scheme scheme{{}, Method::cg, Preconditioner::ilu};
  const Members members = find_members({}, {matrix});
  WideSystem system(device(), {}, scheme, false, {matrix}, members, {0, 1}, false, false);
  system.set_values({matrix}, {});
  const Array<Scalar> b = on_device({4, 3, 6.5, 4});
  const Array<Scalar> x = on_device(Values(4, NAN));
  const Array<MemberResult> results(device(), "test", 2);
  system.solve({{.max_iterations = 1}, {b.data(), x.data()}, results.data(), 2}, {});
  expect_parallel(x.to_host(), {3, 2, 2, 4}, {0, 1});
  expect_parallel(x.to_host(), {3, 2, 2, 4}, {2, 3});
}

class WideSolvesInWaves : public testing::Test {
 protected:
  static Csr batch(Index rows) {
    const std::vector<Csr> kinds{dominant_matrix(2000, 4, true, 1, 1), dominant_matrix(1500, 3, true, 2, 2)};
    return block_diagonal(kinds, rows / 1750);
  }
  Scheme scheme{{}, Method::cg, Preconditioner::sor};
  KrylovSettings settings{.relative_tolerance = 1e-3};
};

TEST_F(WideSolvesInWaves, AnObserverSeesAllMembersInStepAndChangesNothing) {
  Csr matrix = batch(rows_for_waves());
  std::vector<Index> order = every(matrix.rows());
  std::shuffle(order.begin(), order.begin() + 3000, std::mt19937(1));
  matrix = permuted(matrix, order);
  Split split(matrix, scheme, 1);
  const Values b = random_vector(matrix.rows(), 1);
  const Values unobserved = split.solve(b, settings);
  const auto members = search_members(matrix);
  int calls = 0;
  Scalar largest = 0;
  const Observer observer = [&](int iteration, Scalar residual_norm) {
    EXPECT_EQ(iteration, calls++);
    const Values image = reference_product(matrix, gather_all(split.x.to_host()));
    largest = 0;
    for (const std::vector<Index>& rows : members) {
      Scalar squares = 0;
      for (const Index row : rows) squares += std::pow(b[row] - image[row], 2);
      largest = std::max(largest, std::sqrt(squares));
    }
    EXPECT_NEAR(residual_norm, largest, 1e-9 * largest);
  };
  EXPECT_TRUE(are_close(split.solve(b, settings, {.observer = observer}), unobserved));
  EXPECT_GT(calls, 1);
  EXPECT_LT(largest, settings.relative_tolerance * std::sqrt(2000));
  EXPECT_EQ(split.solve(b, settings), unobserved);
}

TEST_F(WideSolvesInWaves, ASupervisorSeesEveryMember) {
  const Csr matrix = batch(rows_for_waves());
  Split split(matrix, scheme, 2);
  std::vector<int> seen(split.members.count(), -1);
  // A member's number differs between its ranks, but its first row does not.
  const auto limit_of = [&](Index member) { return 1 + split.members.list[member].first_row / 1750 % 2; };
  const Supervisor stop_in_turn = [&](std::span<MemberNews> news) {
    for (MemberNews& item : news) {
      seen[item.result] = item.progress.iterations;
      if (item.progress.iterations >= limit_of(item.result)) item.verdict = Verdict::converged;
    }
  };
  split.solve(random_vector(matrix.rows(), 1), settings, {.supervisor = stop_in_turn});
  const std::vector<MemberResult> results = split.results.to_host();
  for (Index member = 0; member < split.members.count(); ++member) {
    EXPECT_EQ(seen[member], limit_of(member));
    EXPECT_EQ(results[member].iterations, seen[member]);
    EXPECT_TRUE(is_converged(results[member].outcome));
  }
}

// This one is large enough for several waves on any device.
TEST_F(WideSolvesInWaves, MemoryGrowsByLessThanAVector) {
  constexpr Index rows = 8192;
  const Index per_wave = device().properties().processors * (device().is_gpu() ? 4 : 1);
  const auto bytes_for = [&](Index count) {
    const std::vector<BatchGroup> diagonals{{BatchGroup::Form::band, count, rows}};
    const Members members = consecutive_members(std::vector<Index>(count, rows), 0);
    Values values;
    for (Index member = 0; member < count; ++member) values.insert(values.end(), rows, Scalar(1 + member));
    const Array<Scalar> matrix = on_device(values);
    const Array<Scalar> x = on_device(Values(values.size(), NAN));
    const Array<MemberResult> results(device(), "test", count);
    const std::size_t before = device().allocated_bytes();
    WideSystem system(device(), {}, Scheme{}, diagonals, false, members, every(count), false, false);
    system.set_values(matrix.data());
    system.solve({settings, {matrix.data(), x.data()}, results.data(), count}, {});
    EXPECT_TRUE(are_close(x.to_host(), Values(values.size(), 1)));
    EXPECT_LE(system.device_bytes(), device().allocated_bytes() - before);
    EXPECT_GT(system.device_bytes(), 2 * sizeof(Scalar) * per_wave * rows);
    return system.device_bytes();
  };
  EXPECT_LT(bytes_for(3 * per_wave), bytes_for(per_wave) + sizeof(Scalar) * per_wave * rows);
}

}  // namespace
}  // namespace sheaf::test
