#include "tests/library/krylov_support.hpp"

namespace sheaf::test {
namespace {

/// Neighbours with one pattern share a group.
std::vector<BatchGroup> groups_of(const CsrView& matrix, const std::vector<Index>& sizes) {
  std::vector<BatchGroup> groups;
  Index first = 0;
  for (const Index rows : sizes) {
    BatchGroup group{.form = BatchGroup::Form::csr, .rows = rows, .row_starts = {0}};
    for (Index row = first; row < first + rows; ++row) {
      for (const Index column : matrix.columns_of(row)) group.columns.push_back(column - first);
      group.row_starts.push_back(Index(group.columns.size()));
    }
    if (groups.empty() || groups.back().row_starts != group.row_starts || groups.back().columns != group.columns) {
      groups.push_back(std::move(group));
    }
    ++groups.back().count;
    first += rows;
  }
  return groups;
}

long double distance(const std::vector<Index>& rows, const Values& from, const Values& to) {
  long double squares = 0;
  for (const Index row : rows) {
    const long double difference = static_cast<long double>(from[row]) - to[row];
    squares += difference * difference;
  }
  return std::sqrt(squares);
}

}  // namespace

Posed::Posed(const Csr& matrix, Attempt given)
    : attempt(std::move(given)), solver(device(), world(), attempt.method), all_rows_(matrix.rows()) {
  if (attempt.declared) {
    const auto members = search_members(matrix);
    const auto [first, end] = own_range(Index(members.size()), attempt.split_seed);
    end_ = first_ = first < std::ssize(members) ? members[first].front() : all_rows_;
    for (Index member = first; member < end; ++member) end_ += sizes_.emplace_back(members[member].size());
  } else {
    std::tie(first_, end_) = own_range(all_rows_, attempt.split_seed);
  }
  solver.set_stopping_rule(attempt.rule);
  solver.set_logger(attempt.logger);
  // Stale values must leave no trace.
  Csr stale = matrix;
  std::ranges::fill(stale.values, NAN);
  set_matrix(stale);
  if (!attempt.tolerances.empty()) {
    const Offset count = std::ssize(solver.members());
    solver.set_tolerances(part_of(attempt.tolerances, world().sum_before(count), count));
  }
  set_matrix(matrix);
}

void Posed::set_matrix(const Csr& matrix) {
  const RowBlock block = split_rows(problems::rows_of(matrix, first_, end_), first_, end_ - first_);
  divisors_ = on_device(diagonal(block.owned));
  solver.set_options(attempt.options);
  if (!attempt.declared) return solver.set_matrix(block, attempt.preconditioner);
  std::vector<BatchGroup> groups = groups_of(block.owned, sizes_);
  if (!batch_.groups || *batch_.groups != groups) {
    batch_.groups = std::make_shared<std::vector<BatchGroup>>(std::move(groups));
  }
  batch_values_ = on_device(block.owned.values);
  batch_.values = batch_values_.data();
  solver.set_matrix(batch_, attempt.preconditioner);
}

Solved Posed::solve(const Values& b) {
  const Index rows = end_ - first_;
  const int columns = all_rows_ > 0 ? int(b.size() / all_rows_) : 1;
  const auto spread = [&](const Values& all, Offset leading) {
    Values own(columns * leading, NAN);
    for (Offset column = 0; !all.empty() && column < columns; ++column) {
      std::copy_n(all.begin() + column * all_rows_ + first_, rows, own.begin() + column * leading);
    }
    return on_device(own);
  };
  const Offset b_leading = rows + 1;
  const Offset x_leading = rows + 3;
  const Array<Scalar> device_b = spread(b, b_leading);
  const Array<Scalar> x = spread(attempt.guess, x_leading);
  KrylovSettings settings = attempt.settings;
  settings.use_guess = !attempt.guess.empty();
  const auto kernels = make_vector_kernels(device());
  ExternalPreconditioner outside;
  if (attempt.preconditioner >= Preconditioner::external) {
    outside = [&](const Scalar* from, Scalar* to) {
      kernels->pointwise(Pointwise::divide, rows, to, from, divisors_.data());
    };
    if (attempt.adapt) attempt.adapt(outside, first_, end_);
  }
  const SolveSummary summary =
      columns == 1
          ? solver.solve(settings, device_b.data(), x.data(), outside, attempt.observer)
          : solver.solve_columns(settings, {device_b.data(), x.data(), columns, b_leading, x_leading}, outside);

  // Gathered rank by rank, and then put in order of columns.
  const auto by_columns = [&]<class T>(const std::vector<T>& own) {
    const std::vector<T> all = gather_all(own);
    const std::vector<Offset> counts = gather_all(std::vector{std::ssize(own) / columns});
    std::vector<T> ordered;
    for (Offset column = 0; column < columns; ++column) {
      for (auto first = all.begin(); const Offset count : counts) {
        ordered.insert(ordered.end(), first + column * count, first + (column + 1) * count);
        first += columns * count;
      }
    }
    return ordered;
  };
  Values own_x;
  for (Offset place = 0; const Scalar value : x.to_host()) {
    if (place++ % x_leading < rows) {
      own_x.push_back(value);
    } else {
      EXPECT_TRUE(std::isnan(value)) << "x was written between its columns";
    }
  }
  return {summary, solver.counts(), by_columns(own_x), by_columns(solver.reports())};
}

std::vector<Index> check_reports(const Csr& matrix, const Values& b, const Solved& solved, const Attempt& attempt) {
  const auto members = search_members(matrix);
  const Index count = Index(members.size());
  const Index rows = matrix.rows();
  const Index columns = rows > 0 ? Index(b.size() / rows) : 1;
  EXPECT_EQ(solved.counts.all, count);
  EXPECT_EQ(std::ssize(solved.members), count * columns);
  if (std::ssize(solved.members) != count * columns) return {-1};
  const KrylovSettings& settings = attempt.settings;
  const Values zero(rows);
  std::vector<Index> failed;
  for (Index column = 0; column < columns; ++column) {
    const auto column_of = [&](const Values& all) { return all.empty() ? zero : part_of(all, column * rows, rows); };
    const Values side = column_of(b);
    const Values image = reference_product(matrix, column_of(solved.x));
    const Values first_image = reference_product(matrix, column_of(attempt.guess));
    for (Index member = 0; member < count; ++member) {
      const MemberReport& report = solved.members[column * count + member];
      EXPECT_EQ(report.first_row, members[member].front());
      EXPECT_EQ(report.rows, std::ssize(members[member]));
      if (!is_converged(report.outcome)) {
        EXPECT_FALSE(report.fell_back_from) << "member " << member;
        failed.push_back(column * count + member);
        continue;
      }
      const long double residual = distance(members[member], side, image);
      const long double norm = distance(members[member], side, zero);
      long double reference = norm;
      if (settings.reference != Reference::right_hand_side) reference = distance(members[member], side, first_image);
      if (settings.reference == Reference::smaller) reference = std::min(reference, norm);
      const Scalar relative = attempt.tolerances.empty() ? settings.relative_tolerance : attempt.tolerances[member];
      const long double rounding = 1e-13 * std::max(norm, residual);
      EXPECT_LE(residual, std::max<long double>(relative * reference, settings.absolute_tolerance) + rounding)
          << "member " << member << " in column " << column;
      EXPECT_LE(std::fabs(report.residual_norm - residual), rounding) << "member " << member << " in column " << column;
    }
  }
  const SolveSummary& summary = solved.summary;
  EXPECT_EQ(summary.failed_members, std::ssize(failed));
  EXPECT_EQ(summary.fell_back, std::ranges::count_if(solved.members, [](const MemberReport& report) {
              return report.fell_back_from.has_value();
            }));
  const auto first = std::ranges::min_element(failed, {}, [&](Index place) { return place % count; });
  EXPECT_EQ(summary.first_failed_index, failed.empty() ? -1 : *first % count);
  EXPECT_EQ(summary.first_failed_column, failed.empty() ? 0 : *first / count);
  EXPECT_EQ(is_converged(summary.outcome), failed.empty());
  return failed;
}

std::ostream& operator<<(std::ostream& stream, const Case& tested) {
  constexpr std::array methods{"cg", "bicgstab", "gmres", "idr"};
  constexpr std::array preconditioners{"none", "jacobi", "block_jacobi", "sor", "ilu", "external", "coupling"};
  return stream << methods[int(tested.method)] << '_' << preconditioners[int(tested.preconditioner)]
                << (tested.declared ? "_declared" : "");
}

std::vector<Case> all_cases() {
  // For each preconditioner, the method of its essential case.
  constexpr std::array essential{Method::idr, Method::bicgstab, Method::gmres, Method::cg, Method::idr, Method::cg};
  std::vector<Case> cases;
  for (int method = 0; method <= int(Method::idr); ++method) {
    for (int kind = 0; kind <= int(Preconditioner::external); ++kind) {
      cases.push_back(
          {Method(method), Preconditioner(kind), (method + kind) % 3 == 1, essential[kind] == Method(method)});
    }
  }
  return cases;
}

std::vector<Case> essential_cases() {
  std::vector<Case> cases = all_cases();
  std::erase_if(cases, [](const Case& tested) { return !tested.essential; });
  return cases;
}

void CaseTest::SetUp() {
  const Case& tested = GetParam();
  if (!tested.essential && (is_slow() || world().size() > 3)) GTEST_SKIP();
  attempt = {.method = tested.method,
             .preconditioner = tested.preconditioner,
             .options = {.block_size = 3, .omega = 1.1},
             .declared = tested.declared};
}

Solved CaseTest::expect_solved(const Csr& matrix, const Values& b) const {
  Solved solved = solve(matrix, b, attempt);
  EXPECT_EQ(check_reports(matrix, b, solved, attempt), std::vector<Index>{});
  EXPECT_EQ(solved.summary.fell_back, 0);
  return solved;
}

}  // namespace sheaf::test
