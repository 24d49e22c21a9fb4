"""Compares sanitizer_abi.h with the oldest and the newest headers that scripts/deps.sh pins."""

import os
import shlex
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASES = ROOT / ".cache/releases"

# Each of Strata's structs, NVIDIA's, and the pairs of their fields.
STRUCTS = {
    ("CallData", "Sanitizer_CallbackData"): (
        "is_exit=callbackSite name=functionName parameters=functionParams "
        "result=functionReturnValue kernel=symbolName"
    ),
    ("ContextData", "Sanitizer_ResourceContextData"): "context=context",
    ("ModuleData", "Sanitizer_ResourceModuleData"): (
        "context=context module=module cubin_bytes=cubinSize cubin=pCubin"
    ),
    ("MemoryData", "Sanitizer_ResourceMemoryData"): "address=address bytes=size",
    ("SynchronizeData", "Sanitizer_SynchronizeData"): "context=context stream=stream",
    ("LaunchData", "Sanitizer_LaunchData"): (
        "context=context stream=stream sanitizer_stream=hStream module=module function=function "
        "name=functionName handle=hLaunch"
    ),
    ("CopyData", "Sanitizer_MemcpyData"): (
        "from=srcAddress to=dstAddress bytes=size width=width height=height depth=depth "
        "to_pitch=dstPitch direction=direction"
    ),
    ("ExecutableData", "Sanitizer_GraphExecData"): "graph=graph executable=graphExec",
    ("NodeData", "Sanitizer_GraphNodeLaunchData"): (
        "executable=graphExec type=nodeType kernel.context=launchData.context "
        "copy.from=memcpyData.srcAddress"
    ),
    ("GraphData", "Sanitizer_GraphLaunchData"): "executable=graphExec",
    ("LaunchParameters", "cuLaunchKernel_params"): "stream=hStream",
    ("LaunchParameters", "cuLaunchCooperativeKernel_params"): "stream=hStream",
}
CONSTANTS = {
    "Domain::kDriverCall": "CB_DOMAIN_DRIVER_API",
    "Domain::kResource": "CB_DOMAIN_RESOURCE",
    "Domain::kSynchronize": "CB_DOMAIN_SYNCHRONIZE",
    "Domain::kLaunch": "CB_DOMAIN_LAUNCH",
    "Domain::kCopy": "CB_DOMAIN_MEMCPY",
    "Domain::kGraph": "CB_DOMAIN_GRAPHS",
    "kContextStarting": "CBID_RESOURCE_CONTEXT_CREATION_STARTING",
    "kContextCreated": "CBID_RESOURCE_CONTEXT_CREATION_FINISHED",
    "kContextEnding": "CBID_RESOURCE_CONTEXT_DESTROY_STARTING",
    "kModuleLoaded": "CBID_RESOURCE_MODULE_LOADED",
    "kModuleUnloading": "CBID_RESOURCE_MODULE_UNLOAD_STARTING",
    "kDeviceMemoryFreed": "CBID_RESOURCE_DEVICE_MEMORY_FREE",
    "kHostMemoryFreed": "CBID_RESOURCE_HOST_MEMORY_FREE",
    "kStreamSynchronized": "CBID_SYNCHRONIZE_STREAM_SYNCHRONIZED",
    "kContextSynchronized": "CBID_SYNCHRONIZE_CONTEXT_SYNCHRONIZED",
    "kLaunchBegins": "CBID_LAUNCH_BEGIN",
    "kCopyStarting": "CBID_MEMCPY_STARTING",
    "kExecutableCreated": "CBID_GRAPHS_GRAPHEXEC_CREATED",
    "kExecutableEnding": "CBID_GRAPHS_GRAPHEXEC_DESTROYING",
    "kNodeBegins": "CBID_GRAPHS_NODE_LAUNCH_BEGIN",
    "kGraphBegins": "CBID_GRAPHS_LAUNCH_BEGIN",
    "Instruction::kGlobalAccess": "INSTRUCTION_GLOBAL_MEMORY_ACCESS",
    "Instruction::kAsyncCopy": "INSTRUCTION_MEMCPY_ASYNC",
    "Direction::kToHost": "MEMCPY_DIRECTION_DEVICE_TO_HOST",
}
PREAMBLE = """
#include <cstddef>
#include <sanitizer.h>
#include <generated_cuda_meta.h>
#include "instrument/sanitizer_abi.h"
using namespace strata::detail::sanitizer;
template <class... Ours, class... Theirs>
constexpr bool alike(Result (*)(Ours...), SanitizerResult (*)(Theirs...)) {
  return ((sizeof(Ours) == sizeof(Theirs)) && ...);
}
#define CHECK(name, ...) static_assert(alike(decltype(Api::name){}, decltype(&::name){}), #name);
STRATA_SANITIZER_CALLS(CHECK)
"""


def assertions() -> list[str]:
    claims = [f"long({ours}) == long(SANITIZER_{theirs})" for ours, theirs in CONSTANTS.items()]
    for (ours, theirs), fields in STRUCTS.items():
        for our, their in (pair.split("=") for pair in fields.split()):
            claims.append(f"offsetof({ours}, {our}) == offsetof({theirs}, {their})")
            claims.append(f"sizeof({ours}::{our}) == sizeof({theirs}::{their})")
    return [f'static_assert({claim}, "{claim}");' for claim in claims]


class SanitizerAbi(unittest.TestCase):
    def test_the_declarations_match(self) -> None:
        for release in ("watch", "sanitizer-newest"):
            with self.subTest(release):
                header = next((RELEASES / release).rglob("sanitizer.h"), None)
                cuda = next(RELEASES.glob("cuda-newest/nvidia/*/include"), None)
                if header is None or cuda is None:
                    self.skipTest("It needs `scripts/deps.sh watch releases`.")
                folders = [ROOT / "src", ROOT / "include", header.parent, cuda]
                # The runtime's headers need these, which its package lacks.
                folders += RELEASES.glob("torch-newest/nvidia/*/include")
                command = [*shlex.split(os.environ["STRATA_TEST_CXX"]), "-std=c++20", "-xc++"]
                result = subprocess.run(
                    [*command, "-fsyntax-only", *(f"-I{folder}" for folder in folders), "-"],
                    input=PREAMBLE + "\n".join(assertions()),
                    capture_output=True,
                    text=True,
                    check=False,
                )
                self.assertEqual(result.returncode, 0, result.stderr)


if __name__ == "__main__":
    unittest.main()
