// sheaf-solve's own arguments, beside the options that PETSc reads.
#pragma once

#include <span>
#include <string>

namespace sheaf::tool {

extern const char* const usage;

struct CommandLine {
  std::string path;
  std::string right_hand_side;  // empty if not given
  std::string solution;         // likewise
  bool list_members = false;
};

// These need PETSc to be running, and take all of argv.

CommandLine read_command_line(std::span<char*> arguments);

// Collective. Adds the options of a PETSc binary's PATH.info, if there is one. The command line still wins.
void read_info_file(const std::string& path, std::span<char*> arguments);

// Warns of options on the command line that nothing has read, which are usually misspelt.
void warn_of_unused_options(std::span<char*> arguments);

}  // namespace sheaf::tool
