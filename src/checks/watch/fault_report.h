// A fault as a finding for the user, and as a record for the hunt.
#pragma once

#include "checks/findings.h"
#include "checks/watch/judge.h"
#include "checks/watch/run_files.h"

namespace strata::detail {

/// Its access has no source yet.
Finding finding_for(const Fault& fault, const Launch& launch);
/// For a block that reached the host wholly unwritten.
Finding finding_for_copy(const Origin& block, const Site& copy);

WatchedRead record_for(const Fault& fault, const Finding& finding, const KernelAccess& access);
/// The offsets in the fault's origin of the addresses from `first` to `end`, which hold its hit.
Interval bytes_of(const Fault& fault, Address first, Address end);

}  // namespace strata::detail
