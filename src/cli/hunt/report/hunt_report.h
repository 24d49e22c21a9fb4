// What `strata hunt` prints at the end. cli/json.h gives the same as JSON.
#pragma once

#include <string>
#include <vector>

#include "cli/hunt/search/search.h"
#include "sites/symbolizer.h"

namespace strata::detail::hunting {

class InjectedProgram;

struct HuntReport {
  struct Reading {
    Reader reader;
    std::string name;  ///< The kernel's, demangled and shortened. It may be empty.
    SourceStack launched_at;
  };
  struct Culprit {
    const Finding& finding;
    SourceStack stack;
    std::string command;  ///< Reproduces it.
    std::optional<Reading> reading;
  };
  struct Suspect {
    SiteId id = 0;
    SourceStack stack;
  };
  struct Other {
    const OtherRead& read;
    SourceStack stack;
    Reading reading;
  };

  const HuntResult& result;
  std::vector<Culprit> culprits{};
  std::vector<Suspect> suspects{};  ///< Empty if there are too many to list.
  std::string suspicion_command{};
  std::vector<Other> other_reads{};
};

/// Looks up the lines of the result's sites. The report refers to `result`.
HuntReport make_report(const HuntResult& result, const InjectedProgram& program);

std::string report_as_text(const HuntReport& report);

}  // namespace strata::detail::hunting
