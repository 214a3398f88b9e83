// What device_colouring.hpp is made of. Patterns have at least one row, and columns from `rows` on are ignored.
#pragma once

#include "kernels/graph/device_colouring.hpp"
#include "kernels/graph/neighbours.hpp"

namespace sheaf {

/// Whether each entry above the diagonal has its mirror image, so that a row names all its lower neighbours.
bool names_lower_neighbours(Cpu, Device& device, const DeviceCsrView& pattern);
bool names_lower_neighbours(Gpu, Device& device, const DeviceCsrView& pattern);

/// Whether two colours will do. If so writes them, with 0 for the first row of each component.
bool colour_with_two(Cpu, Device& device, const DeviceCsrView& pattern, Index* colours);
bool colour_with_two(Gpu, Device& device, const DeviceCsrView& pattern, Index* colours);

/// Whether there is one component, where any entry couples in both directions.
bool is_connected(Cpu, Device& device, const DeviceCsrView& pattern);
bool is_connected(Gpu, Device& device, const DeviceCsrView& pattern);

Index longest_row(Cpu, Device& device, const DeviceCsrView& pattern);
Index longest_row(Gpu, Device& device, const DeviceCsrView& pattern);

/// The same colours as colour_in_order() in colouring.hpp. `mean_degree` counts the items of a vertex's lists.
void colour_in_order(Gpu, Device& device, const Neighbours& graph, double mean_degree, ColouringMethod method,
                     Index* colours);

}  // namespace sheaf
