// Collective operations among a fixed set of ranks.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "strata/allocator.h"
#include "strata/collective/array.h"
#include "strata/detail/export.h"
#include "strata/detail/spare.h"
#include "strata/future.h"
#include "strata/options.h"

namespace strata {

namespace detail {
class CommunicatorImpl;
}  // namespace detail

/// Names one communicator. Rank 0 creates it, and the application passes its bytes to the others.
struct CommunicatorId {
  std::array<std::byte, 192> bytes{};

  /// `transport` must not be kAuto, since nothing is known about the other ranks yet.
  STRATA_API static CommunicatorId create(Transport transport);
};

/// Who this rank is, and how it finds the others.
struct CommunicatorConfig {
  int rank = 0;
  int size = 1;
  int local_rank = 0;  ///< Among the ranks of this machine. It is only for choosing `device`.
  int device = -1;     ///< This rank's GPU. With -1 it has none.

  /// The ranks meet through `id` if it is set, and otherwise through files named after this path.
  std::optional<CommunicatorId> id{};
  std::string rendezvous{};

  detail::Spare<8> spare_{};

  /// Reads the variables of `strata launch`, torchrun, Open MPI, MPICH and its relatives, or Slurm,
  /// in that order. With none of them the process is rank 0 of 1. It leaves `device` at -1.
  STRATA_API static CommunicatorConfig from_environment();
};

/// All ranks must make the same calls in the same order, which is the order that they run in.
///
/// An operation starts after the work that is queued on `stream`. For GPU arrays, no stream means
/// the legacy stream. The arrays must stay allocated until the future has completed. Input and
/// output are either apart or in place, and are both on the host or both on this rank's GPU.
///
/// A bad argument throws Error and does no harm. Any other failure goes to the future, and to every
/// later one.
class STRATA_API Communicator {
 public:
  /// Blocks until all ranks have arrived. The `collective_` options come from `allocator`.
  explicit Communicator(const CommunicatorConfig& config,
                        Allocator& allocator = Allocator::global());
  Communicator(Communicator&& other) noexcept;
  Communicator& operator=(Communicator&& other) noexcept;

  /// Waits for the operations that are under way, and up to `collective_timeout_ms` for NCCL to
  /// release the communicator.
  ~Communicator();

  [[nodiscard]] int rank() const;
  [[nodiscard]] int size() const;
  [[nodiscard]] Transport transport() const;

  Future all_reduce(const Array& input, const Array& output, ReduceOp op, StreamRef stream = {});

  /// `output` is used only on `root`.
  Future reduce(const Array& input, const Array& output, ReduceOp op, int root,
                StreamRef stream = {});

  Future broadcast(const Array& array, int root, StreamRef stream = {});

  /// `output` has size() parts as long as `input`. In place, `input` is part rank() of it.
  Future all_gather(const Array& input, const Array& output, StreamRef stream = {});

  /// `input` has size() parts as long as `output`. In place, `output` is part rank() of it.
  Future reduce_scatter(const Array& input, const Array& output, ReduceOp op,
                        StreamRef stream = {});

  /// A send may not finish until its receive has started. Ranks that send to each other, or round
  /// a ring, use send_receive().
  Future send(const Array& input, int to, StreamRef stream = {});
  Future receive(const Array& output, int from, StreamRef stream = {});
  Future send_receive(const Array& input, int to, const Array& output, int from,
                      StreamRef stream = {});

  /// Completes once every rank has reached it.
  Future barrier();

  /// Lets NCCL use a long-lived GPU buffer without copying it, for as long as the result is held.
  /// Release the result before freeing the buffer. In each operation NCCL needs registered buffers
  /// from all ranks or from none. With NCCL before 2.29.2, or without NCCL, it does nothing.
  [[nodiscard]] std::shared_ptr<void> register_buffer(const Buffer& buffer);

  /// Fails the operations that are under way, and all later ones. It returns at once, and any
  /// thread may call it.
  void abort();

 private:
  friend class detail::CommunicatorImpl;
  STRATA_HIDDEN explicit Communicator(std::unique_ptr<detail::CommunicatorImpl> impl);

  std::unique_ptr<detail::CommunicatorImpl> impl_;
};

}  // namespace strata
