#include "solvers/krylov/cg.hpp"
#include "solvers/krylov/team_space.hpp"

template void sheaf::launch_team_solves<sheaf::krylov::Cg>(Device&, const TeamLaunch&);
