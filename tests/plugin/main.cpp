// Runs the tests on every rank. Rank 0 reports progress, and each rank reports its own failures.
#include "tests/plugin/support.hpp"

namespace {

class FailurePrinter : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& test) override {
    name_ = std::string(test.test_suite_name()) + "." + test.name();
  }
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    std::fprintf(stderr, "rank %d, %s, line %d: %s\n", sheaf::test::rank(), name_.c_str(), result.line_number(),
                 result.message());
  }
  std::string name_;
};

}  // namespace

int main(int count, char** arguments) {
  testing::InitGoogleTest(&count, arguments);
  PetscCall(PetscInitialize(&count, &arguments, nullptr, nullptr));
  PetscCall(SheafRegister());
  PetscCall(PetscLogDefaultBegin());
  const char* device = nullptr;
  PetscCall(SheafGetDeviceName(&device));
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "device: %s\n", device));
  if (sheaf::test::rank() != 0) {
    auto& listeners = testing::UnitTest::GetInstance()->listeners();
    delete listeners.Release(listeners.default_result_printer());
    listeners.Append(new FailurePrinter);
  }
  int failed = RUN_ALL_TESTS();
  MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_MAX, PETSC_COMM_WORLD);
  PetscCall(PetscFinalize());
  return failed;
}
