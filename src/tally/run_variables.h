// What `strata run` and the processes under it agree on. The shim includes this, so it is data
// only.
#pragma once

namespace strata::detail {

/// A private folder in which each process leaves its tally.
inline constexpr const char* kRunFolderVariable = "STRATA_RUN_FOLDER";

/// Without `strata run`, this switch makes each process print its own tally.
inline constexpr const char* kStatsVariable = "STRATA_STATS";

/// A file of rules for the findings that are not to be reported.
inline constexpr const char* kSuppressionsVariable = "STRATA_SUPPRESSIONS";

/// With this switch, `strata run` shows leaks and does not fail for them.
inline constexpr const char* kLeaksAreWarningsVariable = "STRATA_LEAKS_ARE_WARNINGS";

/// Has the Python package give each CuPy array a block of its own. The debug flags need that.
inline constexpr const char* kCupyArraysVariable = "STRATA_CUPY_ARRAYS";

/// Narrows --watch to the kernels whose names match one of these patterns, separated by commas.
inline constexpr const char* kWatchKernelsVariable = "STRATA_WATCH_KERNELS";

/// Folders, separated by colons, in which --watch first looks for NVIDIA's libraries and tools.
inline constexpr const char* kWatchPathVariable = "STRATA_WATCH_PATH";

/// A switch for a hunt's run: each process lists the launches that the poison may have reached, as
/// checks/launch_file.h describes.
inline constexpr const char* kListLaunchesVariable = "STRATA_HUNT_LIST_LAUNCHES";

/// An ordinal in that list. Just before that launch, the poison that is left turns into the
/// baseline, as does that of every later block. So only earlier launches see any.
inline constexpr const char* kHealBeforeVariable = "STRATA_HUNT_HEAL_BEFORE";

/// The same, just after that launch. If healing before a launch keeps the results and healing after
/// it does not, the reader is that launch, and not the host or a kernel that the list lacks.
inline constexpr const char* kHealAfterVariable = "STRATA_HUNT_HEAL_AFTER";

inline constexpr const char* kNothingIntercepted =
    "nothing was intercepted. The program allocated no CUDA memory, or it escaped Strata: it is "
    "statically linked or setuid, runs in a container, clears LD_PRELOAD, or uses only arrays and "
    "virtual memory.";

}  // namespace strata::detail
