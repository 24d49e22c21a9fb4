subdir('driver')
subdir('newest_header')

# These test the dynamic linker's behaviour, which a sanitizer's own dlopen would change.
chain = []
foreach name : ['first', 'second', 'third', 'apart']
  chain += shared_library(
    'chain_' + name,
    'chain_link.cc',
    cpp_args: [
      '-fno-sanitize=all',
      '-DSTRATA_LINK_NAME="@0@"'.format(name),
      '-DSTRATA_LINK_SYMBOL=' + (name == 'apart' ? 'cuMemAlloc_v2' : name),
    ],
    link_args: '-fno-sanitize=all',
    dependencies: system_deps,
  )
endforeach
look_ups = executable(
  'look_ups',
  'look_ups.cc',
  link_with: [chain[0], chain[1], chain[2]],
  dependencies: system_deps,
  cpp_args: '-fno-sanitize=all',
  link_args: '-fno-sanitize=all',
)
static_runtime = executable('static_runtime', 'static_runtime.cc', dependencies: system_deps)

# It has the stand-in for its driver, and libstrata.so for its allocator.
preload_tests = executable(
  'preload_tests',
  'block_index_test.cc',
  'checks_test.cc',
  'copy_test.cc',
  'default_pool_test.cc',
  'drop_in_test.cc',
  'driver_versions_test.cc',
  'fault_test.cc',
  'fork_test.cc',
  'injected.cc',
  'ipc_test.cc',
  'kernels.cc',
  'lookup_test.cc',
  'managed_test.cc',
  'memory_test.cc',
  'ordering_test.cc',
  'poison_trail_test.cc',
  'run_command_test.cc',
  'stats_test.cc',
  '../../src/base/temporary_folder.cc',
  '../../src/preload/blocks/block_index.cc',
  '../../src/preload/ipc_handle.cc',
  '../support/process.cc',
  link_with: [libstrata, diagnostics, platform],  # Not the core, which would bring a second allocator.
  dependencies: [stand_in_dep, gtest_dep],
  cpp_pch: test_headers,
  override_options: ['optimization=0'],
)
test(
  'preload_tests',
  preload_tests,
  protocol: 'gtest',
  timeout: 600,
  depends: [strata_command, libstrata_preload, chain, look_ups, static_runtime, old_drivers, checks_sim],
  # This must come before any real driver that the variable names.
  env: {'LD_LIBRARY_PATH': meson.current_build_dir() / 'driver'},
)

if cuda_found
  subdir('gpu')
endif
