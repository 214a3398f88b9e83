#include "solvers/krylov/bicgstab.hpp"
#include "solvers/krylov/team_space.hpp"

template void sheaf::launch_team_solves<sheaf::krylov::Bicgstab>(Device&, const TeamLaunch&);
