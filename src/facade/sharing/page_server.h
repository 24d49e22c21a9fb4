// The thread that answers importers. It starts at the first export of virtual memory.
//
// An importer stays connected for as long as it has any of this process's pages, and says when it
// lets go of each. So the server knows which are open elsewhere.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "facade/sharing/exported_pages.h"

namespace strata::detail::sharing {

class PageServer {
 public:
  struct Reply {
    Parts parts{};
    ExportedPages::SharedDescriptor descriptor{};
  };
  /// It runs on the server's thread, and what it throws goes to the importer. `part` is as in
  /// Question.
  using Responder = Reply (*)(const Ticket& ticket, const Part& part);

  /// Starts the process's server unless it runs, and returns what leads an importer to it.
  static Exporter start(Responder respond);
  /// Where this process had the pages that others now have open, or are opening.
  static std::vector<Range> open_ranges();

 private:
  void run();
  void answer(const Channel& importer);
  void note_open(const Channel& importer, const Part& part, bool is_open);
  void forget(const Channel& importer);

  std::mutex start_mutex_;
  std::optional<UninheritedDescriptor> listener_;  // These three are fixed once the thread runs.
  Exporter identity_;
  Responder respond_ = nullptr;

  std::mutex responding_mutex_;  // Exit waits for it, so that CUDA does not shut down under a call.
  bool is_exiting_ = false;

  std::mutex open_mutex_;
  std::map<const Channel*, std::map<std::uint64_t, Range>> open_;  // The parts go by their serials.
};

}  // namespace strata::detail::sharing
