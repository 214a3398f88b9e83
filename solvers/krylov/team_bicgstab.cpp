#include "solvers/krylov/bicgstab.hpp"
#include "solvers/krylov/team_solves.hpp"

namespace sheaf {

template void launch_team_solves(Device&, const krylov::Bicgstab&, TeamLaunch, TeamWorkspace&);

}  // namespace sheaf
