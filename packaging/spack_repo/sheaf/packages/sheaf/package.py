# mypy: disable-error-code="import-not-found, misc"
from pathlib import Path

from spack.package import conflicts, depends_on, license, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.cuda import CudaPackage


class Sheaf(CMakePackage, CudaPackage):
    """A PETSc plugin of sparse and batched solvers, for CPUs and GPUs."""

    # The repository that holds this recipe.
    git = Path(__file__).resolve().parents[5].as_uri()

    license("BSD-2-Clause")

    version("main", branch="main")

    variant("complex", default=False, description="Serve a PETSc with complex scalars")
    variant("int64", default=False, description="Serve a PETSc with 64-bit indices")
    variant("openmp", default=False, description="Run the CPU's kernels on Kokkos's OpenMP threads")
    variant("fortran", default=False, description="Build the Fortran module")
    variant("tools", default=True, description="Build sheaf-solve, sheaf-bench and sheaf-tune")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("cmake@3.25:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("xxhash", type="build")
    depends_on("nlohmann-json", type="build", when="+tools")
    depends_on("mpi")

    depends_on("petsc@3.18:3.26 +mpi +shared +double")
    depends_on("petsc+complex", when="+complex")
    depends_on("petsc~complex", when="~complex")
    depends_on("petsc+int64", when="+int64")
    depends_on("petsc~int64", when="~int64")
    depends_on("petsc+fortran", when="+fortran")

    depends_on("kokkos@3.4: +shared")
    depends_on("kokkos+openmp", when="+openmp")
    depends_on("kokkos~openmp", when="~openmp")
    depends_on("kokkos~cuda", when="~cuda")
    depends_on("cuda@12:", when="+cuda")

    conflicts("%gcc@:10", msg="Sheaf needs C++20 and std::experimental::simd")
    conflicts("^kokkos@:3 +cuda", msg="Sheaf needs Kokkos 4 if Kokkos has CUDA")
    conflicts("cuda_arch=none", when="+cuda", msg="Name the GPU, as in cuda_arch=90")

    def cmake_args(self) -> "list[str]":
        spec = self.spec
        gpu = "kokkos" if spec.satisfies("^kokkos+cuda") else "cuda" if spec.satisfies("+cuda") else "none"
        arguments = [
            self.define("PETSC_DIR", spec["petsc"].prefix),
            self.define("PETSC_ARCH", ""),
            self.define("Kokkos_ROOT", spec["kokkos"].prefix),
            self.define("MPI_C_COMPILER", spec["mpi"].mpicc),
            self.define("SHEAF_GPU", gpu),
            # Spack's compiler wrappers add the target's flags.
            self.define("SHEAF_CPU_FLAGS", ""),
            self.define_from_variant("SHEAF_FORTRAN", "fortran"),
            self.define_from_variant("SHEAF_PROGRAMS", "tools"),
        ]
        if gpu == "cuda":
            arguments.append(self.define("CMAKE_CUDA_ARCHITECTURES", spec.variants["cuda_arch"].value))
        return arguments
