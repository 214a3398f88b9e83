#include "solvers/krylov/methods.hpp"
#include "solvers/krylov/team_solves.hpp"

namespace sheaf {

template void launch_team_solves(Device&, const krylov::Idr<krylov::few_shadows>&, TeamLaunch, TeamWorkspace&);
template void launch_team_solves(Device&, const krylov::Idr<max_shadows>&, TeamLaunch, TeamWorkspace&);

}  // namespace sheaf
