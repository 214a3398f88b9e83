// Turns any error, on any set of ranks, into one message and an exit: no stack trace and no rank left waiting.
#pragma once

#include <petscsys.h>

#include <functional>

namespace sheaf::tool {

constexpr int exit_solved = 0;
constexpr int exit_not_solved = 1;
constexpr int exit_error = 2;

// Throws PETSc's message if the code is an error.
void check(PetscErrorCode code);

int this_rank();
int rank_count();

// Collective. Runs `work` on the first rank; if that throws, every rank throws.
void on_first_rank(const std::function<void()>& work);

// Starts MPI and PETSc, runs `program`, stops them and returns the exit status. Objects that `program` leaves behind
// when it throws are not destroyed, since that is collective and the other ranks may not have failed.
int run_with_petsc(int argc, char** argv, const char* help, const std::function<int()>& program);

}  // namespace sheaf::tool
