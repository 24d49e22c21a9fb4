// The line at which each kernel of a graph was captured. Thread-safe.
//
// A replay tells only a kernel's name. Launches on one stream keep their order, so the n-th of a
// name in a replay is the n-th that was captured. Where several streams launched a name from
// different lines, the order is open, and no line is given.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "platform/driver.h"
#include "sites/site_table.h"

namespace strata::detail {

class CapturedLines {
 public:
  void add(GraphHandle graph, const std::string& kernel, StreamHandle stream, const Site& site) {
    const std::lock_guard lock(mutex_);
    Launches& launches = graphs_[graph].try_emplace(kernel, Launches{stream}).first->second;
    launches.sites.push_back(&site);
    launches.on_one_stream &= stream == launches.stream;
    launches.from_one_line &= &site == launches.sites.front();
  }

  void instantiate(GraphHandle graph, const void* executable) {
    const std::lock_guard lock(mutex_);
    if (const auto found = graphs_.find(graph); found != graphs_.end()) {
      graphs_[executable] = found->second;
    }
  }

  /// For a graph or an executable that is destroyed or changed.
  void forget(const void* handle) {
    const std::lock_guard lock(mutex_);
    graphs_.erase(handle);
  }

  void begin_replay(const void* executable) {
    const std::lock_guard lock(mutex_);
    if (const auto found = graphs_.find(executable); found != graphs_.end()) {
      for (auto& [kernel, launches] : found->second) launches.replayed = 0;
    }
  }

  /// For the replay's next launch of `kernel`. Null if it is not known.
  const Site* next(const void* executable, const std::string& kernel) {
    const std::lock_guard lock(mutex_);
    const auto graph = graphs_.find(executable);
    if (graph == graphs_.end() || !graph->second.contains(kernel)) return nullptr;
    Launches& launches = graph->second.at(kernel);
    const std::size_t index = launches.replayed++;
    const bool is_sure = launches.on_one_stream || launches.from_one_line;
    return is_sure && index < launches.sites.size() ? launches.sites[index] : nullptr;
  }

 private:
  struct Launches {
    StreamHandle stream = nullptr;
    std::vector<const Site*> sites{};
    bool on_one_stream = true;
    bool from_one_line = true;
    std::size_t replayed = 0;
  };

  std::mutex mutex_;
  std::map<const void*, std::map<std::string, Launches>> graphs_;
};

}  // namespace strata::detail
