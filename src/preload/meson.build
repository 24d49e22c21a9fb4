# The intercepts are part of libstrata, so that a program which also links it has one heap.
intercepts = static_library(
  'strata_intercepts',
  'blocks/block_index.cc',
  'blocks/block_life.cc',
  'blocks/survivors.cc',
  'context_intercepts.cc',
  'copy_intercepts.cc',
  'entry_point.cc',
  'intercepts.cc',
  'ipc_handle.cc',
  'launches/faults.cc',
  'launches/kernel_call.cc',
  'launches/observed_calls.cc',
  'launches/poison_readers.cc',
  'managed_intercepts.cc',
  'memory_intercepts.cc',
  'sharing_intercepts.cc',
  'streams/capture_watch.cc',
  'streams/default_pool.cc',
  'streams/event_order.cc',
  'streams/ordered_intercepts.cc',
  'streams/pool_intercepts.cc',
  'streams/stream_registry.cc',
  'tally_keeper.cc',
  kwargs: library_part + hot_code,
)

shim_sources = files('shim_dlsym.cc', 'shim_exports.cc', 'shim_loader.cc')
shim_map = meson.current_source_dir() / 'shim.map'
shim_args = [
  '-DSTRATA_SONAME="libstrata.so.@0@"'.format(meson.project_version().split('.')[0]),
  # Exceptions and these assertions would bring in libstdc++.
  '-fno-exceptions',
  '-U_GLIBCXX_ASSERTIONS',
  '-fno-sanitize=all',
]
shim_link_args = [
  '-Wl,--version-script=' + shim_map,
  '-Wl,-Bsymbolic',
  '-Wl,-z,nodelete',
  '-fno-sanitize=all',
]
