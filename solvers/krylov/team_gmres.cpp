#include "solvers/krylov/gmres.hpp"
#include "solvers/krylov/team_solves.hpp"

namespace sheaf {

template void launch_team_solves(Device&, const krylov::Gmres&, TeamLaunch, TeamWorkspace&);

}  // namespace sheaf
