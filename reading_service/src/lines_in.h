#pragma once

#include <fstream>
#include <string>
#include <vector>

namespace feedline {

/// The lines of a small file, such as those in /proc. Nothing if it cannot be read.
inline std::vector<std::string> lines_in(const std::string& path, char end = '\n') {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line, end);) lines.push_back(line);
  return lines;
}

}  // namespace feedline
