// Every number in the allocator that could be chosen otherwise, with the reason for its value.
// A divisor of 32 means a thirty-second. Measure with scripts/bench.sh after changing one.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "base/bytes.h"

namespace strata::detail::tuning {

// The biased lock.

/// Takes in a row that earn a thread the bias. Cancelling a bias costs microseconds, so each
/// cancellation doubles the number, up to the second.
inline constexpr std::uint32_t kFirstStreakForBias = 64;
inline constexpr std::uint32_t kLongestStreakForBias = 16384;
/// A waiter stays away long enough for the holder to make several calls. Two threads that took
/// strict turns would move every cache line that the lock protects on every call.
inline constexpr unsigned long kSpinsBetweenLooks = 16;

// Builds with assertions.

/// Checking a free list takes as long as checking this many blocks, and is spread out to match.
inline constexpr std::size_t kStepsPerListCheck = 64;

// Sources.

/// Threads that share a place report their live bytes in steps of this size. It is the error of
/// the peak for each of them, traded for not sharing a cache line on most calls.
inline constexpr std::int64_t kUnreportedBytes = 2 * kMiB;
/// After this many reports with no other thread's in between, a thread counts as alone again.
inline constexpr int kReportsToBeAlone = 8;

/// How long a thread may make no progress in its turn before others pass it. It is far above a
/// usual growth, and short enough to break a deadlock unnoticed.
inline constexpr std::chrono::seconds kStallTime{1};

// Best fit.

/// 16 size classes to a doubling keep the blocks of a class within 7% of each other.
inline constexpr unsigned kFreeListClassBits = 4;
/// Blocks compared in a class. Large ones get nearly true best fit at a bounded cost.
inline constexpr unsigned kHeapSearchDepth = 8;
/// A miss can afford more, and whole segments need an exact fit.
inline constexpr unsigned kMissSearchDepth = 64;
/// A table starts small, because every stream has one, and stays sparse, which keeps chains and so
/// mispredicted branches rare.
inline constexpr unsigned kFirstTableBits = 6;
inline constexpr std::size_t kBucketsPerBlock = 4;
/// Records come in batches that start small for the same reason, and double up to 256 KiB.
inline constexpr std::size_t kFirstRecordBatch = 16;
inline constexpr std::size_t kRecordBatchDoublings = 8;
/// A search by address walks about this many blocks, for one map entry to as many.
inline constexpr unsigned kBlocksPerBookmark = 32;

// Best fit: segments.

/// The driver rounds device segments to this itself, but packs those up to the second size.
inline constexpr std::size_t kDeviceSegmentGranularity = 2 * kMiB;
inline constexpr std::size_t kLargestPacked = kMiB;
/// The others are aligned to this at least.
inline constexpr std::size_t kSmallestDevicePage = 64 * kKiB;
/// Host segments, and those from a user's layer, are whole pages. Pinning has a high fixed cost, so
/// small blocks share one.
inline constexpr std::size_t kHostSegmentGranularity = 4 * kKiB;
inline constexpr std::size_t kLeastHostSegment = 2 * kMiB;

/// The sharing budget, in percent of the memory. It is the figure in the documented guarantee.
inline constexpr std::size_t kSharingPercent = 3;
/// Lending a segment to a smaller block, and cutting a large one, stop at these percentages of the
/// budget. The rest is kept for small blocks, which gain the most from sharing.
inline constexpr std::size_t kLoanPercent = 90;
inline constexpr std::size_t kCutPercent = 50;
/// A segment is lent to a block that is at most this many times smaller.
inline constexpr std::size_t kLargestLoanRatio = 3;
/// No one segment takes more than this share of the budget to be cut.
inline constexpr std::size_t kLargestCutDivisor = 8;
/// A refusal looks at this many charged segments for a refund, so its cost stays bounded.
inline constexpr std::size_t kSegmentsPerRecount = 64;
/// Idle segments are released once the heap is this share above its peak use.
inline constexpr std::size_t kSegmentSlackDivisor = 64;
/// The heap may keep more when it has to add the sizes that it released, up to this many times its
/// peak. It remembers this many sizes.
inline constexpr std::size_t kMostSegmentSlackPerByte = 2;
inline constexpr std::size_t kMostReleasedSizes = 1024;

// Best fit: pages.

/// Holes take addresses but no memory. With several times the device, most blocks need no stitch.
inline constexpr std::size_t kAddressesPerByte = 8;
/// Larger blocks lie on large handles. A smaller one would keep too much of such a handle from
/// others.
inline constexpr std::size_t kLargestInSmallZone = 4 * kMiB;
/// The driver charges about the same for a handle of any size up to this, which is also the size
/// that its own pool uses. A handle is no more than a share of the memory, and of what is left.
inline constexpr std::size_t kLargestHandle = 32 * kMiB;
inline constexpr std::size_t kHandlesPerDevice = 2048;
inline constexpr std::size_t kHandlesPerRoom = 512;
/// The small zone's handles are smaller, and at most this share of the zone.
inline constexpr std::size_t kLargestSmallHandle = 8 * kMiB;
inline constexpr std::size_t kHandlesPerSmallZone = 8;
/// While streams overlap, each has to stitch from its own few blocks, so they have several handles.
inline constexpr std::size_t kFineHandlesPerBlock = 4;
/// How often the driver is asked what is left, while the heap grows to the size of the device.
inline constexpr std::size_t kLooksPerDevice = 16;

/// Mapping in the largest handles takes ten times what cudaMalloc does. From this size that is
/// milliseconds, so a block gets huge handles, of the second size, which it shares with no other.
inline constexpr std::size_t kLeastHugeBlock = 512 * kMiB;
inline constexpr std::size_t kHugeHandle = kGiB;
/// Such blocks first have to add this share of the memory in a row. Work with only a few of them
/// would save little, and mostly frees them again.
inline constexpr std::size_t kHugeGrowthDivisor = 32;
/// A block gets none if the heap's free pages would make up more than this share of it.
inline constexpr std::size_t kHugeTradeDivisor = 4;
/// The zone apart has addresses for this many times the memory, so that hundreds of growable blocks
/// have gigabytes each to grow into. Huge blocks have this share of them.
inline constexpr std::size_t kApartAddressesPerByte = 16;
inline constexpr std::size_t kHugeAddressDivisor = 4;

/// The heap grows freely until it is this share above its peak use, and then stitches.
inline constexpr std::size_t kPageSlackDivisor = 50;
/// It earns a byte more for each so many that it has had to map again, up to this share.
inline constexpr std::size_t kRemappedPerSlackByte = 100;
inline constexpr std::size_t kEarnedSlackDivisor = 15;
/// Small blocks may pass the target by this share before large handles are released for them. That
/// cuts stitches, which repeating work would make again in each round.
inline constexpr std::size_t kSmallZoneGraceDivisor = 200;

/// A stitch has addresses for this many times its size, so that a growing buffer can extend it.
inline constexpr std::size_t kStitchRoom = 2;
/// From this many handles, a stitch gains under 7% from partly taken ones at its ends.
inline constexpr std::size_t kHandlesToSkipEnds = 32;
/// From this many, it is made of the largest gaps.
inline constexpr std::size_t kHandlesForLargeGaps = 16;
/// Reusing a stitch looks through all the unused ones. Their mappings, beyond one for each handle,
/// are bounded for the driver's sake.
inline constexpr std::size_t kMostUnusedStitches = 512;
inline constexpr std::size_t kMostUnusedMappings = 8192;
/// More than one, so that eviction catches up after it has had to wait for a stream.
inline constexpr std::size_t kEvictionsPerStitch = 2;
/// A stitch of a stream's own pages saves no growth at once, so it has to be this large, and this
/// share of it has to be the stream's own.
inline constexpr std::size_t kLeastOwnStitch = 8 * kMiB;
inline constexpr std::size_t kOwnStitchShareDivisor = 4;
/// At about 45 microseconds a mapping, such stitches waste a fifth of a second at most.
inline constexpr std::size_t kMostOwnStitchMappings = 4096;

// Stream safety: the caches.

/// Blocks up to this size go to a stream's cache, where they cannot splinter the heap. Free space
/// in a chunk serves one stream only, so tight memory keeps less there.
inline constexpr std::size_t kLargestSmall = kMiB;
inline constexpr std::size_t kLargestTightSmall = 64 * kKiB;
/// Blocks up to this size are rounded to eight classes a doubling, which adds at most an eighth.
inline constexpr std::size_t kLargestBinned = 256 * kKiB;
inline constexpr unsigned kBinClassBits = 3;
/// Binned blocks cannot merge, so the bins hold at most this share of the chunks, or enough for a
/// few of the largest blocks.
inline constexpr std::size_t kBinDivisor = 8;
inline constexpr std::size_t kLeastBinLimit = 2 * kMiB;
/// Most bins are empty, so finding the next one to evict from costs more than an eviction.
inline constexpr unsigned kEvictionsPerTurn = 8;
/// Chunks grow with the cache, so a stream that allocates little holds little. The largest is one
/// device page, and each has room for more than the block that it is made for.
inline constexpr std::size_t kSmallestChunk = 64 * kKiB;
inline constexpr std::size_t kLargestChunk = 2 * kMiB;
inline constexpr std::size_t kLargestTightChunk = 256 * kKiB;
inline constexpr std::size_t kBlocksPerChunk = 2;
/// The first block of a class is tight enough for small blocks.
inline constexpr unsigned kCacheSearchDepth = 1;
/// The streams whose caches may grow. It covers a pool of streams such as PyTorch's.
inline constexpr std::size_t kCacheSeats = 32;
/// Draining a cache that is in use slows its thread, so streams without a seat seldom try it.
inline constexpr std::size_t kRefusalsPerSweep = 256;

// Stream safety: fences.

/// Events for each stream. With more fences unfinished, the newest two are merged.
inline constexpr unsigned kMostPendingFences = 8;
/// A raw stream can be fenced only while it calls, so one that shares the heap fences ahead of
/// need. It does so for this many frees after another stream has allocated, so that a stream which
/// is alone soon stops paying for events.
inline constexpr unsigned kFreesWhileShared = 4096;
/// Meanwhile it leaves at most this share of the heap unfenced, and so out of the others' reach.
inline constexpr std::size_t kUnfencedDivisor = 64;
inline constexpr std::size_t kLeastUnfencedLimit = 8 * kMiB;
/// A new raw stream may be short-lived, so each of its first frees is fenced. The number rises
/// toward the second when streams are seen to end with frees unfenced.
inline constexpr std::int64_t kLeastFreesWhileNew = 32;
inline constexpr std::int64_t kMostFreesWhileNew = 8192;
/// A raw stream that has freed all that it allocated may be about to end, and is fenced. Fewer
/// frees than this are taken for a loop, which would otherwise pay for an event each time round.
inline constexpr std::int64_t kFreesPerTask = 16;
/// Deferred frees are fenced in batches, since an event costs several cache hits. Each block counts
/// for a least size, which bounds a batch to 64 blocks.
inline constexpr std::size_t kDeferredBatchBytes = 2 * kMiB;
inline constexpr std::size_t kLeastDeferredWeight = kDeferredBatchBytes / 64;

// Stream safety: misses.

/// A miss asks no more streams than this how far they are, so its cost does not grow with their
/// number.
inline constexpr std::size_t kStreamsPerMiss = 16;
/// More than one for each new stream, so the sweep outruns a program that keeps making streams.
inline constexpr std::size_t kStreamsPerSweep = 4;
/// A thread remembers this many raw streams, which covers the few that it takes turns with.
inline constexpr std::size_t kRememberedStreams = 16;
/// Nothing tells of a raw stream's end, so a long-lived block lists no more of them than this.
inline constexpr std::ptrdiff_t kMostRecordedStreams = 1024;
/// A block with several waits needs a round for each. The bound is for frees that keep coming.
inline constexpr int kCollectionRounds = 4;
/// Streams overlap from when this share of the heap is in other streams' unfinished work, until
/// none of it is. Below the least size there is too little to save.
inline constexpr std::size_t kOverlapDivisor = 4;
inline constexpr std::size_t kLeastOverlap = 32 * kMiB;
/// Tight memory lets the heap pass its peak use by this share, and by a little for partly used
/// pages.
inline constexpr std::size_t kTightSlackDivisor = 200;
inline constexpr std::size_t kTightSlackBytes = 4 * kMiB;
/// Queued work may itself be waiting for this thread, so a wait that only saves memory ends here.
inline constexpr std::chrono::seconds kLongestOptionalWait{1};
/// A wait for fences looks at the heap again this often, since another thread's free may help too.
inline constexpr std::chrono::milliseconds kLongestBlindWait{2};

/// A stream remembers having waited for this many others.
inline constexpr std::size_t kFollowedStreams = 8;

// Pinned memory.

/// Segments from this size on are made of huge pages, where the kernel has them.
inline constexpr std::size_t kLeastHugeSegment = 32 * kMiB;
/// Threads take this much of such a segment at a time.
inline constexpr std::size_t kHugePageSlice = 16 * kMiB;
inline constexpr std::size_t kMostHugePageThreads = 8;

// Sleep and spill.

/// A host copy is pinned and copied in pieces of this size. The first takes about 20 ms to pin.
inline constexpr std::size_t kHostCopyPiece = 256 * kMiB;
/// Pinning zeroes on many threads and then registers on one, so a few pieces overlap well.
inline constexpr std::size_t kPiecesPinnedAtOnce = 3;
/// A kept piece is used again if it is too large by no more than this part of the whole copy.
inline constexpr std::size_t kHostCopySlackDivisor = 100;
/// Larger handles of host pages are no cheaper to make, and fit fewer later spills.
inline constexpr std::size_t kLargestHostHandle = 64 * kMiB;
/// Spilled blocks up to this size share pages.
inline constexpr std::size_t kLargestSharedSpill = kMiB;
/// A program that spills has filled the device, and CUDA still needs memory to load kernels and to
/// make graphs. So this much is left to it, or this part of a small device.
inline constexpr std::size_t kSpillHeadroom = 256 * kMiB;
inline constexpr std::size_t kSpillHeadroomDivisor = 32;

// A framework's tensors.

/// Records of freed tensors that are kept for the next ones. It covers a training step's swing.
inline constexpr std::size_t kSpareTensorRecords = 4096;
/// Tensors whose stream may be gone are fenced in batches of this size, or of 4096 small ones.
inline constexpr std::size_t kOrphanBatchBytes = 256 * kMiB;
inline constexpr std::size_t kLeastOrphanWeight = kOrphanBatchBytes / 4096;
/// Pinned sizes are rounded, by an eighth at most, once so many growths have found more idle memory
/// than the one before.
inline constexpr std::size_t kOutgrownBeforeRounding = 3;
inline constexpr std::size_t kPinnedSizesPerDoubling = 8;
/// Less idle pinned memory than this is never worth a wait for the device.
inline constexpr std::size_t kPinnedIdleAllowance = 64 * kMiB;

// Managed memory.

/// A managed block may have an idle allocation of this many times its size.
inline constexpr std::size_t kLargestManagedRatio = 2;
/// Idle managed memory may lie on the device, so it is kept to this part of the device's size.
inline constexpr std::size_t kIdleManagedDivisor = 32;

}  // namespace strata::detail::tuning
