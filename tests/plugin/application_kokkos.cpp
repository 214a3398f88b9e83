#include "tests/plugin/application_kokkos.hpp"

#include <Kokkos_Core.hpp>

namespace application {

void start_kokkos() { Kokkos::initialize(); }
void stop_kokkos() { Kokkos::finalize(); }
bool kokkos_is_running() { return Kokkos::is_initialized(); }

}  // namespace application
