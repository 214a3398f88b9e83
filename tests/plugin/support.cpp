#include "tests/plugin/support.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>

namespace sheaf::test {

/// Values hold the real and imaginary part of each complex number in turn.
constexpr PetscInt width = sizeof(PetscScalar) / sizeof(double);

void ok(PetscErrorCode code, const char* file, int line) {
  if (code == 0) return;
  throw std::runtime_error("PETSc error " + std::to_string(code) + " at " + file + ":" + std::to_string(line));
}

Raised error_of(const std::function<PetscErrorCode()>& call) {
  Raised raised{};
  const auto record = [](MPI_Comm, int, const char*, const char*, PetscErrorCode code, PetscErrorType type,
                         const char* message, void* text) {
    if (type == PETSC_ERROR_INITIAL && message != nullptr) *static_cast<std::string*>(text) += message;
    return code;
  };
  ok(PetscPushErrorHandler(record, &raised.message));
  raised.code = call();
  ok(PetscPopErrorHandler());
  return raised;
}

int rank() {
  int result = 0;
  MPI_Comm_rank(PETSC_COMM_WORLD, &result);
  return result;
}

int ranks() {
  int result = 0;
  MPI_Comm_size(PETSC_COMM_WORLD, &result);
  return result;
}

std::string type_of(void* object) {
  const char* type = nullptr;
  ok(PetscObjectGetType(static_cast<PetscObject>(object), &type));
  return type != nullptr ? type : "";
}

bool is_sheaf(void* object) { return type_of(object).ends_with("sheaf"); }

Values random_values(int size, unsigned seed) {
  std::mt19937 generator(seed);
  Values values(size);
  for (double& value : values) value = std::ldexp(double(generator()), -31) - 1;
  return values;
}

Held<Vec> make_vector(VecType type, const Values& values, PetscInt local_size) {
  Held<Vec> vector;
  ok(VecCreate(PETSC_COMM_WORLD, vector.address()));
  ok(VecSetSizes(vector, local_size, PetscInt(values.size()) / width));
  ok(VecSetType(vector, type));
  assign(vector, values);
  return vector;
}

void assign(Vec vector, const Values& values) {
  PetscInt first = 0;
  PetscInt end = 0;
  PetscScalar* array = nullptr;
  ok(VecGetOwnershipRange(vector, &first, &end));
  ok(VecGetArrayWrite(vector, &array));
  std::copy(values.begin() + first * width, values.begin() + end * width, reinterpret_cast<double*>(array));
  ok(VecRestoreArrayWrite(vector, &array));
}

Values values_of(Vec vector) {
  MPI_Comm communicator = PetscObjectComm(reinterpret_cast<PetscObject>(vector));
  int parts = 0;
  MPI_Comm_size(communicator, &parts);
  const PetscInt* starts = nullptr;
  PetscInt own = 0;
  ok(VecGetOwnershipRanges(vector, &starts));
  ok(VecGetLocalSize(vector, &own));
  std::vector<int> sizes(parts);
  std::vector<int> places(starts, starts + parts);
  for (int part = 0; part < parts; ++part) sizes[part] = int(starts[part + 1] - starts[part]);
  Values values(starts[parts] * width);
  const PetscScalar* array = nullptr;
  ok(VecGetArrayRead(vector, &array));
  MPI_Allgatherv(array, int(own), MPIU_SCALAR, values.data(), sizes.data(), places.data(), MPIU_SCALAR, communicator);
  ok(VecRestoreArrayRead(vector, &array));
  return values;
}

void move_to_device(Vec vector) {
  ok(VecScale(vector, -1));
  ok(VecScale(vector, -1));
}

testing::AssertionResult close(const Values& actual, const Values& expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  double scale = 0;
  for (const double value : expected) {
    if (std::isfinite(value)) scale = std::max(scale, std::abs(value));
  }
  for (std::size_t k = 0; k < actual.size(); ++k) {
    if (actual[k] == expected[k] || (std::isnan(actual[k]) && std::isnan(expected[k]))) continue;
    if (std::abs(actual[k] - expected[k]) <= tolerance * scale) continue;
    return testing::AssertionFailure() << "entry " << k << " is " << actual[k] << ", not " << expected[k];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult close(Vec actual, Vec expected, double tolerance) {
  return close(values_of(actual), values_of(expected), tolerance);
}

testing::AssertionResult contains(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << part << "\" is not in \"" << text << '"';
}

Options::Options(const std::string& text) {
  ok(PetscOptionsCreate(&options_));
  ok(PetscOptionsInsertString(options_, text.c_str()));
  ok(PetscOptionsPush(options_));
}

Options::~Options() {
  static_cast<void>(PetscOptionsPop());
  static_cast<void>(PetscOptionsDestroy(&options_));
}

int count_of(const char* event) {
  PetscLogEvent id = -1;
  PetscEventPerfInfo record;
  ok(PetscLogEventGetId(event, &id));
  if (id < 0) throw std::runtime_error(std::string("no log event is named ") + event);
  ok(PetscLogEventGetPerfInfo(0, id, &record));
  return record.count;
}

int vector_transfers() { return count_of("SheafVecToDevice") + count_of("SheafVecToHost"); }

}  // namespace sheaf::test
