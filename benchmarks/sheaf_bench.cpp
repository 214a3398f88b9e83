// sheaf-bench: Sheaf beside its peers and the hardware's floor, with every result checked.
#include <algorithm>
#include <cstdio>
#include <sstream>

#include "benchmarks/dense/task.hpp"
#include "benchmarks/petsc_problem.hpp"
#include "benchmarks/progress.hpp"
#include "benchmarks/suites.hpp"
#include "benchmarks/variant.hpp"

namespace sheaf::bench {
namespace {

constexpr const char* usage =
    "Usage: sheaf-bench [-vec SIZES] [-spmv MATRICES] [-cg MATRICES] [-batch BATCHES] [-direct BATCHES]\n"
    "                   [-triangle MATRICES] [-smoother MATRICES] [-smoother_parts PARTS] [-solve MATRICES]\n"
    "                   [-spgemm MATRICES] [-ptap MATRICES] [-spmm MATRICES] [-amg MATRICES] [-contenders NAMES]\n"
    "                   [-lines LINES] [-line_pc LINES] [-line_grid GRIDS] [-part_length LENGTHS] [-blas MATRICES]\n"
    "                   [-dense KERNELS] [-dense_type TYPE] [-json FILE] [-host_peers BOOL] [-bandwidth GB/s]\n"
    "                   [-scaling SHAPES]\n"
    "                   [-methods METHODS] [-pcs PCS] [-brief] [-columns N] [PETSc's solver options]\n"
    "Lists are separated by commas. With no list, a standard set runs.\n"
    "  matrix: p7:SIDE, p27:SIDE, b3:SIDE, jumps:SIDE, stretched:SIDE, elasticity:SIDE, rmat:SCALE,\n"
    "          bordered:ROWS, morton:POINTS, shuffled:POINTS or a file\n"
    "  name:   sheaf, aijsheaf, aij, cusparse, cusparse_alg2, cusparse_alg3, cusparse_reuse, kokkos, sheafamg,\n"
    "          sheafamg_ksp, sheafamg_aij or hypre, for -spgemm, -ptap, -spmm and -amg\n"
    "  batch:  COUNTxMEMBER[@SHIFT], or several joined by + to shuffle them together\n"
    "  member: p7:SIDE, p27:SIDE, band:ROWS:BANDS, ion, electron, plasma or a folder of A_*.mtx and b_*.mtx\n"
    "  method: cg, bcgs, gmres or idr, for -cg, -solve and -batch\n"
    "  pc:     none, jacobi, pbjacobi, sor, ilu, sheaflu, sheafsor, sheafilu or sheafilu_multicolour; or lu, for\n"
    "          sheaflu without a method, on a batch\n"
    "  part:   colouring, sor, matsor or ilu\n"
    "  kernel: KIND:[COUNTx]SIZE, where KIND is lu, lu_nopivot, solve, inverse, cholesky, qr, qr_solve, gemm, gemv,\n"
    "          syrk, trsm, pack or mixed; or KIND:[COUNTx]SIZE:BANDS, where it is band or band_dominant\n"
    "  lines:  BLOCK:LENGTH:COUNT, then any of :pivot, :strided, :mixed, :periodic and :crossing\n"
    "  grid:   BLOCK:LENGTH:NX or BLOCK:LENGTH:NXxNZ, then perhaps :strided or :shuffled\n"
    "  shape:  strong:SIDE, weak:SIDE or slabs:SIDE\n"
    "  type:   float, double, complex_float or complex_double\n";

struct Suite {
  const char* option;
  void (*measure)(Run&, const std::string&);
  const char* on_cpu;
  const char* on_gpu;
};

constexpr Suite suites[] = {
    {"-vec", measure_vectors, "10000,4000000", "10000,16000000"},
    {"-spmv", measure_product, "p7:20,p7:128,p27:80,b3:40,rmat:19,morton:1000000,shuffled:1000000",
     "p7:32,p7:256,p27:128,b3:64,rmat:22,morton:2000000,shuffled:2000000"},
    {"-blas", measure_blas, "p7:100,p27:64,rmat:18", "p7:160,p27:100,rmat:20"},
    {"-cg", measure_cg, "p7:32,p7:80,p27:64", "p7:32,p7:160,p27:128"},
    {"-batch", measure_batch, "8192xp7:4,512xp7:10", "131072xp7:4,16384xp7:10"},
    {"-direct", measure_direct, "2048xp7:3,64xband:992:33", "32768xp7:4,256xband:992:33"},
    {"-dense", measure_dense, "lu:5,lu:15,lu:32,solve:15,gemm:5,gemm:15,trsm:15,band:64x992:33",
     "lu:5,lu:15,lu:32,lu:100,solve:32,gemm:15,gemm:100,band:1000x992:33"},
    {"-lines", measure_lines, "1:256:8192,5:128:1024,9:128:256,15:128:128",
     "1:256:65536,5:128:16384,9:128:8192,15:128:2048,5:1024:256,15:1024:256"},
    {"-line_pc", measure_line_pc, "5:128:1024,9:128:256,15:128:128", "5:128:4096"},
    {"-line_grid", measure_line_grid, "5:64:16x16", "5:128:32x32"},
    {"-triangle", measure_triangle, "p7:80,p27:64", "p7:256,p27:128,b3:64"},
    {"-smoother", measure_smoother, "p7:80,p27:64", "p7:160,p27:128"},
    {"-solve", measure_solution, "p7:80,p27:64", "p7:160,p27:128"},
    {"-spgemm", measure_square, "p7:64,p27:40,morton:100000,rmat:13", "p7:160,p27:80,b3:32,morton:1000000,rmat:16"},
    {"-ptap", measure_galerkin, "p7:80,p27:64,elasticity:24", "p7:160,p27:128,elasticity:64"},
    {"-spmm", measure_dense_product, "p7:64,p27:48", "p7:128,p27:100,rmat:20"},
    {"-amg", measure_multigrid, "p7:64,p27:48,elasticity:24", "p7:160,p27:128,elasticity:64"},
    {"-scaling", measure_scaling, "", ""},
};

struct ContenderName {
  std::string_view option;
};

constexpr ContenderName contender_names[] = {
    {"sheaf"},          {"aijsheaf"}, {"aij"},      {"cusparse"},     {"cusparse_alg2"}, {"cusparse_alg3"},
    {"cusparse_reuse"}, {"kokkos"},   {"sheafamg"}, {"sheafamg_ksp"}, {"sheafamg_aij"},  {"hypre"}};

std::optional<std::string> option(const char* name) {
  std::vector<char> text(1 << 16);
  PetscBool given = PETSC_FALSE;
  must(PetscOptionsGetString(nullptr, nullptr, name, text.data(), text.size(), &given));
  return given ? std::optional<std::string>(text.data()) : std::nullopt;
}

std::vector<std::string> list_option(const char* name, const char* otherwise) {
  std::istringstream text(option(name).value_or(otherwise));
  std::vector<std::string> items;
  for (std::string item; std::getline(text, item, ',');) items.push_back(item);
  return items;
}

SolverChoices read_solver_choices() {
  if (option("-ksp_type") || option("-pc_type")) throw std::runtime_error("choose solvers with -methods and -pcs");
  PetscBool brief = PETSC_FALSE;
  must(PetscOptionsGetBool(nullptr, nullptr, "-brief", &brief, nullptr));
  const auto columns = option("-columns");
  SolverChoices choices{list_option("-methods", ""), list_option("-pcs", ""), brief == PETSC_TRUE,
                        columns ? whole_number(*columns, 1, 1 << 20, "-columns needs a count") : 0};
  // A wrong name stops the run before any suite has taken time.
  choose_families(choices.methods, or_else(choices.preconditioners, {"jacobi"}), true);
  return choices;
}

std::optional<double> given_bandwidth() {
  const auto text = option("-bandwidth");
  if (!text) return {};
  return 1e9 * whole_number(*text, 1, 1 << 20, "-bandwidth needs GB/s");
}

bool run_suites() {
  const char* device = nullptr;
  must(SheafGetDeviceName(&device));
  const bool on_cpu = std::string_view(device).starts_with("CPU");
  PetscBool host_peers = on_cpu ? PETSC_TRUE : PETSC_FALSE;
  must(PetscOptionsGetBool(nullptr, nullptr, "-host_peers", &host_peers, nullptr));
  const bool chosen = std::ranges::any_of(suites, [](const Suite& suite) { return option(suite.option).has_value(); });

  Run run{read_solver_choices(), Report(given_bandwidth()), host_peers == PETSC_TRUE,
          option("-dense_type").value_or("double")};
  for (const std::string& length : list_option("-part_length", "0"))
    run.part_lengths.push_back(whole_number(length, -1, 1 << 30, "-part_length needs a length"));
  if (run.part_lengths.empty()) throw std::runtime_error("-part_length needs a length");
  run.smoother_parts = list_option("-smoother_parts", "");
  check_smoother_parts(run.smoother_parts);
  run.contenders = list_option("-contenders", "");
  for (const std::string& name : run.contenders) choice_named(name, contender_names, "-contenders");
  using Job = std::pair<const Suite*, std::string>;
  std::vector<Job> jobs;
  for (const Suite& suite : suites) {
    const char* standard = on_cpu ? suite.on_cpu : suite.on_gpu;
    for (const std::string& name : list_option(suite.option, chosen ? "" : standard)) jobs.emplace_back(&suite, name);
  }
  Progress progress(jobs.size());
  for (auto job = jobs.begin(); job != jobs.end(); ++job) {
    const std::string& name = job->second;
    if (rank() == 0) progress.begin(job->first->option + (' ' + name));
    job->first->measure(run, name);
    const auto needs_it = [&](const Job& later) { return later.second == name; };
    if (std::none_of(job + 1, jobs.end(), needs_it)) run.matrices.forget(name);
  }
  if (const auto path = option("-json")) run.report.write_json(*path);
  return run.report.all_right();
}

}  // namespace
}  // namespace sheaf::bench

int main(int argc, char** argv) {
  using namespace sheaf::bench;
  PetscCall(PetscInitialize(&argc, &argv, nullptr, usage));
  PetscCall(SheafRegister());
  PetscBool help = PETSC_FALSE;
  PetscCall(PetscOptionsHasHelp(nullptr, &help));
  bool right = true;
  try {
    right = help || run_suites();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "sheaf-bench: %s\n", error.what());
    if (rank_count() > 1) MPI_Abort(PETSC_COMM_WORLD, 1);
    right = false;
  }
  PetscCall(PetscFinalize());
  return right ? 0 : 1;
}
