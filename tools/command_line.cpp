#include "tools/command_line.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <stdexcept>
#include <string_view>

#include "tools/failure.hpp"

namespace sheaf::tool {

const char* const usage = R"(Usage: sheaf-solve PATH [RHS] [options]

Solves Ax = b and checks the true residual. PATH is a Matrix Market file, a PETSc binary
file, or a folder of A_*.mtx and b_*.mtx files that form one batch.

  RHS or -rhs FILE  b, as Matrix Market or PETSc binary. The default is the b stored with
                    the matrix, or else A times a vector of ones.
  -solution FILE    Write x as Matrix Market.
  -members          Print one line for every member of the batch.

PETSc's options override the default solver: -ksp_type, -pc_type, -ksp_rtol (1e-8 here),
-mat_type, -sheaf_device and the rest. "sheaf-solve PATH -help" lists them.

Exit status: 0 solved, 1 not solved, 2 bad input or options.
)";

namespace {

std::string file_option(const char* name) {
  std::array<char, PETSC_MAX_PATH_LEN> value{};
  PetscBool given = PETSC_FALSE;
  check(PetscOptionsGetString(nullptr, nullptr, name, value.data(), value.size(), &given));
  if (given && value[0] == '\0') throw std::runtime_error(std::string(name) + " needs a file name");
  return value.data();
}

bool flag_option(const char* name) {
  PetscBool value = PETSC_FALSE;
  check(PetscOptionsGetBool(nullptr, nullptr, name, &value, nullptr));
  return value == PETSC_TRUE;
}

// PetscFinalize() reads these, so they still look unused when the solve ends.
bool is_read_at_exit(std::string_view name) {
  constexpr std::array prefixes{"log_", "options_", "malloc_", "memory_", "objects_", "get_total_flops", "citations"};
  return std::any_of(prefixes.begin(), prefixes.end(), [&](const char* prefix) { return name.starts_with(prefix); });
}

}  // namespace

CommandLine read_command_line(std::span<char*> arguments) {
  const auto is_option = [](const char* argument) { return argument[0] == '-'; };
  const auto files = std::find_if(arguments.begin() + 1, arguments.end(), is_option) - (arguments.begin() + 1);
  if (files == 0) throw std::runtime_error(std::string("PATH must come first\n\n") + usage);
  if (files > 2) {
    throw std::runtime_error(std::string("unexpected argument '") + arguments[3] +
                             "'; to solve a batch, give its folder");
  }
  CommandLine command{arguments[1], file_option("-rhs"), file_option("-solution"), flag_option("-members")};
  if (files == 2) {
    if (!command.right_hand_side.empty()) throw std::runtime_error("the right-hand side is given twice");
    command.right_hand_side = arguments[2];
  }
  return command;
}

void read_info_file(const std::string& path, std::span<char*> arguments) {
  if (flag_option("-viewer_binary_skip_info")) return;
  check(PetscOptionsInsertFile(PETSC_COMM_WORLD, nullptr, (path + ".info").c_str(), PETSC_FALSE));
  check(PetscOptionsInsertArgs(nullptr, static_cast<int>(arguments.size() - 1), arguments.data() + 1));
}

void warn_of_unused_options(std::span<char*> arguments) {
  PetscInt count = 0;
  char** names = nullptr;
  char** values = nullptr;
  check(PetscOptionsLeftGet(nullptr, &count, &names, &values));
  for (const char* name : std::span(names, count)) {
    const std::string option = std::string("-").append(name);
    if (is_read_at_exit(name) || std::find(arguments.begin(), arguments.end(), option) == arguments.end()) continue;
    std::fprintf(stderr, "sheaf-solve: warning: the option %s was not used\n", option.c_str());
  }
  check(PetscOptionsLeftRestore(nullptr, &count, &names, &values));
}

}  // namespace sheaf::tool
