#include "instrument/patcher.h"

#include <algorithm>
#include <cstring>

#include "flags/environment.h"
#include "instrument/patch_compiler.h"
#include "platform/cuda_driver.h"
#include "sites/elf_file.h"
#include "tally/run_variables.h"

namespace strata::detail {
namespace {

constexpr int kMajorAttribute = 75;  // CUdevice_attribute
constexpr int kMinorAttribute = 76;
constexpr unsigned char kEntryMark = 0x10;  // STO_CUDA_ENTRY

/// The context is still in the making, so this leaves out the seam, which would start CUDA.
template <typename... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  check(reinterpret_cast<Status (*)(Arguments...)>(CudaDriver::load()(name))(arguments...), name);
}

int architecture_of(ContextHandle context) {
  int device = 0;
  call_driver("cuCtxPushCurrent_v2", context);
  call_driver("cuCtxGetDevice", &device);
  call_driver("cuCtxPopCurrent_v2", &context);
  int major = 0;
  int minor = 0;
  call_driver("cuDeviceGetAttribute", &major, kMajorAttribute, device);
  call_driver("cuDeviceGetAttribute", &minor, kMinorAttribute, device);
  return major * 10 + minor;
}

}  // namespace

Patcher::Patcher(const sanitizer::Api& api, Watch& watch, DeviceCode& code)
    : api_(api),
      watch_(watch),
      code_(code),
      filter_(read_variable(kWatchKernelsVariable).value_or("")) {}

void Patcher::note_context_starting(ContextHandle context) {
  const std::lock_guard lock(mutex_);
  rings_[context] = nullptr;
}

void Patcher::add_context(ContextHandle context) {
  note_context_starting(context);
  void* ring = nullptr;
  void* sightings = nullptr;
  sanitizer::Stream stream = nullptr;
  const char* action = "Making the watch's log";
  api_.check(api_.sanitizerGetStreamHandle(context, nullptr, &stream), action);
  api_.check(api_.sanitizerAllocHost(context, &ring, sizeof(HitRing)), action);
  api_.check(api_.sanitizerAlloc(context, &sightings, sizeof(Sightings)), action);
  std::memset(ring, 0, sizeof(HitRing));
  api_.check(api_.sanitizerMemset(sightings, 0, sizeof(Sightings), stream), action);
  api_.check(api_.sanitizerStreamSynchronize(stream), action);

  const std::string patch =
      compile_patch(architecture_of(context), address_of(ring), address_of(sightings));
  {
    const std::lock_guard lock(patching_);
    api_.check(api_.sanitizerAddPatches(patch.data(), context), "Loading the watch's checks");
  }
  watch_.attach({*static_cast<const HitRing*>(ring), [this, sightings, stream](Sightings& copy) {
                   return api_.sanitizerMemcpyDeviceToHost(&copy, sightings, sizeof copy, stream) ==
                          0;
                 }});
  const std::lock_guard lock(mutex_);
  rings_[context] = static_cast<const HitRing*>(ring);
}

void Patcher::remove_context(ContextHandle context) {
  if (const HitRing* ring = ring_of(context)) watch_.detach(*ring);
  const std::lock_guard lock(mutex_);
  rings_.erase(context);
  std::erase_if(modules_, [&](const auto& entry) { return entry.second.context == context; });
}

const HitRing* Patcher::ring_of(ContextHandle context) {
  const std::lock_guard lock(mutex_);
  const auto found = rings_.find(context);
  return found != rings_.end() ? found->second : nullptr;
}

void Patcher::add_module(const sanitizer::ModuleData& loaded) {
  std::unique_lock lock(mutex_);
  if (rings_.empty()) {
    fail(Status::kIllegalState,
         "CUDA had started before the watch. Set STRATA_WATCH=1 in the environment, or use `strata "
         "run --watch`.");
  }
  lock.unlock();
  if (ring_of(loaded.context) == nullptr) return;

  const std::string_view bytes(loaded.cubin, loaded.cubin != nullptr ? loaded.cubin_bytes : 0);
  const ElfFile cubin(ElfFile::InMemory{bytes});
  Module module{loaded.context};
  const auto is_chosen = [&](const ElfFile::Function& one) { return filter_.chooses(one.name); };
  if (filter_.chooses_all() || std::ranges::any_of(cubin.functions(), is_chosen)) {
    using enum sanitizer::Instruction;
    const std::lock_guard patching(patching_);
    module.is_patched =
        api_.sanitizerPatchInstructions(kGlobalAccess, loaded.module, kAccessPatch) == 0 &&
        api_.sanitizerPatchInstructions(kAsyncCopy, loaded.module, kCopyPatch) == 0 &&
        api_.sanitizerPatchModule(loaded.module) == 0;
  }
  if (module.is_patched && cubin.has_debug_info()) {
    module.cubin = std::make_shared<const std::string>(bytes);
  }
  lock.lock();
  modules_[loaded.module] = std::move(module);
}

void Patcher::remove_module(ModuleHandle module) {
  watch_.poll();  // Its hits still need its code.
  std::unique_lock lock(mutex_);
  const auto gone = modules_.extract(module);
  lock.unlock();
  if (gone && gone.mapped().cubin != nullptr) code_.remove_functions_of(*gone.mapped().cubin);
}

Patcher::Treatment Patcher::prepare(const sanitizer::LaunchData& launch) {
  std::unique_lock lock(mutex_);
  Module& module = modules_.try_emplace(launch.module, Module{launch.context}).first->second;
  const auto [entry, is_new] = module.kernels.try_emplace(launch.function);
  if (!is_new) return entry->second;
  const Treatment treatment = !filter_.chooses(launch.name) ? Treatment::kUnchosen
                              : module.is_patched           ? Treatment::kWatched
                                                            : Treatment::kUnpatched;
  entry->second = treatment;
  if (treatment != Treatment::kWatched) return treatment;
  const auto is_watched = [](const auto& kernel) { return kernel.second == Treatment::kWatched; };
  const bool is_first = std::ranges::count_if(module.kernels, is_watched) == 1;
  std::shared_ptr<const std::string> cubin = module.cubin;
  lock.unlock();
  note_code(launch, std::move(cubin), is_first);
  return treatment;
}

/// With -G or -rdc, the functions that a kernel calls lie outside its own code.
void Patcher::note_code(const sanitizer::LaunchData& launch,
                        std::shared_ptr<const std::string> cubin, bool is_first_of_module) {
  const auto add = [&](const std::string& name, std::size_t symbol) {
    Range code;
    if (api_.sanitizerGetFunctionPcAndSize(launch.module, name.c_str(), &code.address,
                                           &code.bytes) == 0) {
      code_.add(code, {name, symbol, cubin});
    }
  };
  if (cubin == nullptr) return add(launch.name, 0);
  for (const ElfFile::Function& function : ElfFile(ElfFile::InMemory{*cubin}).functions()) {
    const bool lies_apart = (function.marks & kEntryMark) == 0 && !function.name.starts_with('$');
    if (function.name == launch.name || (is_first_of_module && lies_apart)) {
      add(function.name, function.symbol);
    }
  }
}

}  // namespace strata::detail
