#include "cli/whole_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/errno_text.h"

namespace strata::detail {

void write_whole_file(const std::string& path, const std::string& text) {
  struct stat status {};
  const bool replaces = lstat(path.c_str(), &status) != 0 || S_ISREG(status.st_mode);
  const std::string target = replaces ? path + ".part" + std::to_string(getpid()) : path;
  std::FILE* const file = std::fopen(target.c_str(), "wb");
  bool written = file != nullptr && std::fwrite(text.data(), 1, text.size(), file) == text.size();
  written = file != nullptr && std::fclose(file) == 0 && written;
  if (written && (!replaces || std::rename(target.c_str(), path.c_str()) == 0)) return;
  const int error = errno;
  if (replaces) std::remove(target.c_str());
  fail_with_errno("write " + path, error);
}

}  // namespace strata::detail
