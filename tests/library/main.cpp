// sheaf-library-tests [GoogleTest options] [cpu] [poison]: the C++ API, without PETSc.
#include <algorithm>

#include "tests/library/support.hpp"

namespace sheaf::test {
namespace {
std::shared_ptr<Device> opened;
Communicator all_ranks;
}  // namespace

Device& device() { return *opened; }
const Communicator& world() { return all_ranks; }

}  // namespace sheaf::test

int main(int argc, char** argv) {
  using namespace sheaf;
  MPI_Init(&argc, &argv);
  testing::InitGoogleTest(&argc, argv);
  const auto given = [&](std::string_view word) { return std::find(argv, argv + argc, word) != argv + argc; };
  test::all_ranks = Communicator(MPI_COMM_WORLD);
  test::opened = open_device({given("cpu") ? DeviceKind::cpu : DeviceKind::automatic, test::world().rank(),
                              test::world().size(), given("poison")});
  std::printf("device: %s\n", test::device().properties().name.c_str());
  const int status = RUN_ALL_TESTS();
  test::opened.reset();
  test::all_ranks = {};
  stop_kokkos();
  MPI_Finalize();
  return status;
}
