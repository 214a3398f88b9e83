#include "solvers/krylov/cg.hpp"
#include "solvers/krylov/team_solves.hpp"

namespace sheaf {

template void launch_team_solves(Device&, const krylov::Cg&, TeamLaunch, TeamWorkspace&);

}  // namespace sheaf
