// sheaf-solve: solves a system or a batch from files. See docs/sheaf-solve.md.
#include <petscsheaf.h>

#include <cstdio>
#include <filesystem>
#include <string_view>

#include "tools/command_line.hpp"
#include "tools/failure.hpp"
#include "tools/matrix_market.hpp"
#include "tools/report.hpp"
#include "tools/solve.hpp"

namespace sheaf::tool {
namespace {

// Finds the likely mistakes before the solve, not after it.
void check_solution_path(const CommandLine& command) {
  namespace fs = std::filesystem;
  if (command.solution.empty()) return;
  const auto refuse = [&](const char* cause) { throw io::InputError(command.solution + ": cannot write: " + cause); };
  std::error_code missing;
  if (fs::is_directory(command.solution, missing)) refuse("it is a folder");
  if (!fs::is_directory(fs::absolute(command.solution).parent_path(), missing)) refuse("its folder does not exist");
  for (const std::string& input : {command.path, command.right_hand_side}) {
    if (fs::equivalent(command.solution, input, missing)) refuse("it is one of the input files");
  }
}

int solve_from_files(std::span<char*> arguments) {
  const CommandLine command = read_command_line(arguments);
  Problem problem;
  on_first_rank([&] {
    check_solution_path(command);
    problem = load_problem(command.path, command.right_hand_side);
    print_problem(command.path, problem);
  });
  MPI_Bcast(&problem.is_petsc_binary, 1, MPI_C_BOOL, 0, MPI_COMM_WORLD);
  if (problem.is_petsc_binary) read_info_file(command.path, arguments);

  check(SheafRegister());
  const Outcome outcome = solve(problem);

  int status = exit_error;
  on_first_rank([&] {
    status = print_outcome(problem, outcome, command.list_members) ? exit_solved : exit_not_solved;
    if (!command.solution.empty()) io::write_vector(command.solution, outcome.solution);
    std::fflush(stdout);
    warn_of_unused_options(arguments);
  });
  MPI_Bcast(&status, 1, MPI_INT, 0, MPI_COMM_WORLD);
  return status;
}

}  // namespace
}  // namespace sheaf::tool

int main(int argc, char** argv) {
  using namespace sheaf::tool;
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (first == "-h" || first == "-help" || first == "--help") {
    std::fputs(usage, stdout);
    return 0;
  }
  const std::span<char*> arguments(argv, argc);
  return run_with_petsc(argc, argv, usage, [&] { return solve_from_files(arguments); });
}
