// Kokkos as an application uses it.
#pragma once

namespace application {

void start_kokkos();
void stop_kokkos();
bool kokkos_is_running();

}  // namespace application
