#pragma once
#include <cstdlib>
#include <string>
inline int knob(const char* name, int usual) {
  const char* v = std::getenv((std::string("K_") + name).c_str());
  return v ? std::atoi(v) : usual;
}
