#include "tools/failure.hpp"

#include <chrono>
#include <cstdio>
#include <new>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>

namespace sheaf::tool {
namespace {

std::optional<std::string> error_from(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::bad_alloc&) {
    return "out of memory";
  } catch (const std::exception& error) {
    return error.what();
  }
  return {};
}

// A rank that failed alone cannot rejoin the others, which may be inside any collective call.
bool every_rank_failed(MPI_Comm failed_ranks) {
  using namespace std::chrono_literals;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(failed_ranks, &request);
  const auto deadline = std::chrono::steady_clock::now() + 3s;
  int arrived = 0;
  while (MPI_Test(&request, &arrived, MPI_STATUS_IGNORE) == MPI_SUCCESS && arrived == 0 &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(1ms);
  }
  return arrived != 0;
}

// `Text` is char or const char, depending on PETSc's version.
template <class Text>
std::string petsc_message(PetscErrorCode code, PetscErrorCode (*look_up)(PetscErrorCode, const char**, Text**)) {
  const char* general = nullptr;
  Text* specific = nullptr;
  static_cast<void>(look_up(code, &general, &specific));
  if (specific != nullptr && specific[0] != '\0' && specific[0] != ' ') return specific;
  return general != nullptr ? general : "PETSc error " + std::to_string(code);
}

// No handler can be pushed before PetscInitialize(), so silence the default one while it runs.
void start_petsc(int argc, char** argv, const char* help) {
  const auto print_errors = PetscErrorPrintf;
  PetscErrorPrintf = PetscErrorPrintfNone;
  const PetscErrorCode code = PetscInitialize(&argc, &argv, nullptr, help);
  PetscErrorPrintf = print_errors;
  check(code);
  check(PetscPushErrorHandler(PetscReturnErrorHandler, nullptr));
}

}  // namespace

void check(PetscErrorCode code) {
  if (code == 0) return;
  throw std::runtime_error(petsc_message(code, PetscErrorMessage));
}

int this_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

int rank_count() {
  int ranks = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  return ranks;
}

void on_first_rank(const std::function<void()>& work) {
  const auto error = this_rank() == 0 ? error_from(work) : std::nullopt;
  int failed = error ? 1 : 0;
  MPI_Bcast(&failed, 1, MPI_INT, 0, MPI_COMM_WORLD);
  if (failed != 0) throw std::runtime_error(error.value_or("the first rank failed"));
}

int run_with_petsc(int argc, char** argv, const char* help, const std::function<int()>& program) {
  int thread_support = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &thread_support);
  MPI_Comm failed_ranks = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &failed_ranks);

  int status = exit_error;
  bool started = false;
  const auto error = error_from([&] {
    start_petsc(argc, argv, help);
    started = true;
    status = program();
  });
  std::fflush(stdout);
  if (error) {
    const bool together = every_rank_failed(failed_ranks);
    if (!together || this_rank() == 0) std::fprintf(stderr, "sheaf-solve: %s\n", error->c_str());
    if (!together) MPI_Abort(MPI_COMM_WORLD, exit_error);
  }
  MPI_Comm_free(&failed_ranks);
  if (started && (PetscPopErrorHandler() != 0 || PetscFinalize() != 0)) status = exit_error;
  MPI_Finalize();
  return status;
}

}  // namespace sheaf::tool
