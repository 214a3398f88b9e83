// Lack of memory in calls of the C++ API that the plugin does not make, or makes within its own agreements.
#include "kernels/blas/matrix.hpp"
#include "mpi/distributed_product.hpp"
#include "mpi/distributed_transpose.hpp"
#include "solvers/amg_solver.hpp"
#include "solvers/direct_solver.hpp"
#include "solvers/ilu_solver.hpp"
#include "solvers/krylov_solver.hpp"
#include "solvers/line_solver.hpp"
#include "solvers/sor_solver.hpp"
#include "tests/allocation/system.hpp"
#include "tests/allocation/trials.hpp"

namespace sheaf::test {
namespace {

using Kind = Trial::Kind;

/// A constructor throws on its own rank, unless it is called like this.
template <class T, class... Arguments>
void construct(Trial& trial, std::optional<T>& object, const Arguments&... arguments) {
  trial.run([&] { world().together([&] { object.emplace(device(), world(), arguments...); }); });
}

TEST(Library, Communicator) {
  fail_each_allocation([](Trial& trial) {
    std::optional<Communicator> made;
    trial.run([&] { made.emplace(PETSC_COMM_WORLD); });
    const std::string own(100, char('a' + rank()));
    std::string first;
    trial.run([&] { made->together([&] { first = made->broadcast(own, 0); }); });
    trial.record(Values(first.begin(), first.end()));
  });
}

TEST(Library, Products) {
  fail_each_allocation([](Trial& trial) {
    const System system;
    std::optional<DistributedMatrix> matrix;
    construct(trial, matrix, DistributedOptions{.transposed = true});
    trial.run([&] { matrix->assign(system.on_device); });
    trial.run([&] { matrix->multiply(system.b.data(), system.x.data()); });
    trial.record(system.x.to_host());

    std::optional<DistributedTranspose> transpose;
    construct(trial, transpose);
    trial.run([&] { transpose->transpose(system.on_device); });
    std::optional<DistributedProduct> product;
    construct(trial, product);
    const DistributedFactors factors{{system.on_device}, {transpose->result()}, {system.on_device, true}};
    trial.run([&] { product->structure(factors); });
    trial.run([&] { product->values(factors); });
    const RowBlock result = to_host(device(), product->result());
    trial.record(result.owned.values);
    trial.record(result.remote.values);
  });
}

TEST(Library, SparseBlas) {
  fail_each_allocation([](Trial& trial) {
    const Csr rows = problems::grid(2, 7);
    const Array<Scalar> b(device(), "b", problems::random_vector(rows.rows(), 1));
    const Array<Scalar> x(device(), "x", b.size());
    std::optional<blas::Matrix<Scalar>> a;
    std::optional<blas::Matrix<Scalar>> square;
    const auto run = [&](const std::function<void()>& call) { trial.run(call, Kind::local); };
    run([&] {
      a.emplace(device(), blas::Layout{}, blas::Sizes{rows.rows(), rows.columns, std::ssize(rows.values)},
                rows.row_starts.data(), rows.column_indices.data(), rows.values.data());
    });
    run([&] { a->expect(blas::Operation::vector_product, {}, 1000); });
    run([&] { a->optimize(); });
    run([&] { a->multiply({blas::Op::transpose}, 1, b.data(), 0, x.data()); });
    run([&] { a->set_value(0, 0, 9); });
    run([&] { square = *a * *a + *a; });
    run([&] { square->multiply(b.data(), x.data()); });
    run([&] { a->set_values(rows.values.data()); });
    trial.record(x.to_host());
    run([&] { a->multiply(b.data(), x.data()); });
    trial.record(x.to_host());
  });
}

TEST(Library, KrylovWithRuleAndTolerances) {
  fail_each_allocation([](Trial& trial) {
    const System system(problems::block_diagonal(std::array{problems::grid(2, 7)}, 5));
    std::optional<KrylovSolver> solver;
    construct(trial, solver, Method::cg);
    // Enough for a GPU to queue them in bursts.
    const KrylovSettings settings{.max_iterations = 20};
    trial.run([&] { solver->set_matrix(system.matrix, Preconditioner::jacobi); });
    const Values tolerances(solver->members().size(), 0.1);
    trial.run([&] { solver->set_tolerances(tolerances); });
    trial.run([&] { solver->solve(settings, system.b.data(), system.x.data()); });
    trial.run([&] { solver->census(2); });
    trial.record(system.x.to_host());

    solver->set_stopping_rule([](const Member&, const MemberProgress& now) {
      return now.iterations < 2 ? Verdict::proceed : Verdict::converged;
    });
    trial.run([&] { solver->set_matrix(system.matrix, Preconditioner::jacobi); });
    trial.run([&] { solver->solve(settings, system.b.data(), system.x.data()); });
    trial.record(system.x.to_host());
  });
}

TEST(Library, KrylovWithCouplingPreconditioner) {
  fail_each_allocation([](Trial& trial) {
    const System system(problems::block_diagonal(std::array{problems::grid(2, 7)}, 3));
    KrylovSolver solver(device(), world(), Method::gmres);
    const LinearMap copy = [&](const Scalar* from, Scalar* to) { device().copy(to, from, system.b.bytes()); };
    const ExternalPreconditioner preconditioner = copy;
    trial.run([&] { solver.set_matrix(system.matrix, Preconditioner::external_coupling); });
    trial.run([&] { solver.couples_members(copy); });
    trial.run([&] { solver.solve({.max_iterations = 6}, system.b.data(), system.x.data(), preconditioner); });
    trial.record(system.x.to_host());
    trial.run([&] { solver.set_operator(system.rows, copy); });
    trial.run([&] { solver.solve({}, system.b.data(), system.x.data()); });
    trial.record(system.x.to_host());
  });
}

TEST(Library, MultigridOnTheDevice) {
  fail_each_allocation([](Trial& trial) {
    const System system(problems::grid(4, 7));
    std::optional<AmgSolver> multigrid;
    construct(trial, multigrid, AmgSettings{.hierarchy = {.coarsest_rows = 8}});
    const Values ones(system.rows, 1);
    trial.run([&] { multigrid->set_near_null_space(ones, 1); });
    trial.run([&] { multigrid->set_matrix(system.on_device); });
    trial.run([&] { multigrid->apply(system.b.data(), system.x.data(), true); });
    trial.record(system.x.to_host());

    KrylovSolver solver(device(), world(), Method::cg);
    solver.set_options({.fallback_rows = 0});
    const ExternalPreconditioner cycle = multigrid->as_preconditioner();
    trial.run([&] { solver.set_device_matrix(multigrid->matrix()); });
    trial.run([&] { solver.solve({.max_iterations = 7}, system.b.data(), system.x.data(), cycle); });
    trial.record(system.x.to_host());
  });
}

TEST(Library, Preconditioners) {
  fail_each_allocation([](Trial& trial) {
    const System system;
    const auto check = [&](auto& solver, const auto& set_up, const auto& apply) {
      construct(trial, solver);
      trial.run(set_up);
      apply(system.b.data(), system.x.data());
      trial.record(system.x.to_host());
    };
    std::optional<SorSolver> sor;
    std::optional<IluSolver> ilu;
    std::optional<LineSolver> lines;
    std::optional<DirectSolver> lu;
    check(
        sor, [&] { sor->set_matrix(system.on_device.owned); }, [&](auto b, auto x) { sor->apply(b, x); });
    check(
        ilu, [&] { ilu->set_matrix({system.matrix}); }, [&](auto b, auto x) { ilu->apply(b, x); });
    check(
        lines, [&] { lines->factor({system.matrix}); }, [&](auto b, auto x) { lines->apply(b, x); });
    check(
        lu, [&] { lu->factor(system.matrix); }, [&](auto b, auto x) { lu->solve(b, x); });
  });
}

TEST(Library, Tridiagonal) {
  fail_each_allocation([](Trial& trial) {
    const System system;
    const Array<Scalar> diagonal(device(), "diagonal", Values(system.rows, 4));
    const Lines lines = consecutive_lines(world(), system.rows, 9);
    std::optional<TridiagonalSolver> solver;
    construct(trial, solver, 1, system.rows, lines);
    trial.run([&] { solver->factor(LineBlocks{system.b.data(), diagonal.data(), system.b.data()}); });
    trial.run([&] { solver->solve(system.b.data(), system.x.data()); });
    trial.record(system.x.to_host());
  });
}

}  // namespace
}  // namespace sheaf::test
