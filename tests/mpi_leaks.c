// Linked into the programs of a sanitized build. It hides from the leak checker what MPI allocates as it starts and
// stops, but not a communicator, type or request that Sheaf forgets to free.
#include <mpi.h>
#include <sanitizer/lsan_interface.h>

static int checking_again(int status) {
  __lsan_enable();
  return status;
}

int MPI_Init(int* count, char*** arguments) {
  __lsan_disable();
  return checking_again(PMPI_Init(count, arguments));
}

int MPI_Init_thread(int* count, char*** arguments, int required, int* provided) {
  __lsan_disable();
  return checking_again(PMPI_Init_thread(count, arguments, required, provided));
}

int MPI_Finalize(void) {
  __lsan_disable();
  return checking_again(PMPI_Finalize());
}

// The launcher's client allocates on a thread of its own.
const char* __lsan_default_suppressions(void) { return "leak:libpmix\nleak:libevent_core\n"; }

// A leak in a library that has been unloaded could not be named, and so not be matched.
int dlclose(void* library) {
  (void)library;
  return 0;
}
