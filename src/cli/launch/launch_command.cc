// `strata launch` starts the ranks of a job, and leaves none of the job's processes behind when it
// fails or is killed.
//
// A process can do nothing about SIGKILL, so there are two. The launcher is the one that the user
// started. Its child, the keeper, is in a session of its own and starts the ranks. Each adopts the
// orphans below it, and kills them all if the other dies.
#include <sys/prctl.h>
#include <unistd.h>

#include <array>

#include "base/child_process.h"
#include "base/descendants.h"
#include "base/status.h"
#include "base/temporary_folder.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/launch/ranks.h"
#include "cli/overwrites.h"
#include "flags/option_values.h"

namespace strata::detail {
namespace {

constexpr int kMostLocalRanks = 1024;

constexpr std::array kLaunchFlags{FlagSpec{"n", "N", "How many ranks to start. It must be given."}};

int rank_count(const Arguments& arguments) {
  const auto text = arguments.value("n");
  const auto ranks = text ? parse_integer(*text) : std::nullopt;
  if (!ranks || *ranks < 1 || *ranks > kMostLocalRanks) {
    fail(Status::kInvalidValue, "-n is " + (text ? quote(*text) : "missing") +
                                    ". It must be a whole number from 1 to " +
                                    std::to_string(kMostLocalRanks));
  }
  return static_cast<int>(*ranks);
}

/// Those that end or pause a job, unless they are ignored, as under nohup.
sigset_t job_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCONT);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP}) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals, signal);
  }
  return signals;
}

/// Passes signals on until the keeper ends.
ChildEnd wait_for_keeper(pid_t keeper, const HeldSignals& signals) {
  for (;;) {
    if (const auto end = reap_if_ended(keeper)) return *end;
    const int signal = signals.next().si_signo;
    if (signal != 0 && signal != SIGCHLD) kill(keeper, signal);
    if (signal == SIGTSTP) {
      HeldSignals::obey(SIGTSTP);
      // With no shell to resume it, the kernel does not stop this process and no SIGCONT comes.
      kill(keeper, SIGCONT);
    }
  }
}

/// Both processes return from here, so whichever lives longer removes the folder.
int run_launch(const Arguments& arguments) {
  const int ranks = rank_count(arguments);
  arguments.apply_allocator_flags();
  refuse_trace_over_program_inputs(arguments);
  const HeldSignals signals(job_signals());
  const TemporaryFolder meeting_place;
  const Descendants job;
  const pid_t launcher = getpid();
  const pid_t keeper = fork_tied_child(SIGCHLD);  // Any signal that wakes it would do.
  if (keeper == 0) {
    setsid();
    prctl(PR_SET_NAME, "rank-keeper");  // So that `killall -9 strata` leaves it to clean up.
    std::vector<std::string> variables = arguments.allocator_variables();
    variables.push_back("STRATA_RENDEZVOUS=" + meeting_place.path() + "/rendezvous");
    return run_ranks({ranks, arguments.operands(), variables, launcher, signals});
  }
  const ChildEnd end = wait_for_keeper(keeper, signals);
  if (end.status != kExitSuccess) job.kill_all();
  return end.status;
}

}  // namespace

const Command kLaunchCommand{
    .name = "launch",
    .summary = "Run a program as several ranks on this machine.",
    .operands = Operands::kProgram,
    .flags = kLaunchFlags,
    .example = "strata launch -n 4 --collective_algorithm=ring -- ./train --steps 100",
    .run = run_launch,
};

}  // namespace strata::detail
