# An interpreter cannot load a library that was built with a sanitizer.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

# The frameworks' tests skip themselves unless python3 has the framework and there is a GPU.
test(
  'python',
  find_program('python3'),
  args: ['-B', '-m', 'unittest', 'discover', '--start-directory', meson.current_source_dir()],
  env: {
    'PYTHONPATH': meson.project_source_root() / 'python',
    'STRATA_TEST_BUILD_DIR': meson.project_build_root(),
    'LD_LIBRARY_PATH': meson.project_build_root(),
  },
  depends: [libstrata, libstrata_cupy, libstrata_preload, strata_command, stand_in_driver],
  timeout: 900,
)

# The package compiles its PyTorch allocator at first use. This does it with warnings, and gives
# clang-tidy the flags.
if cuda_found and get_option('bench_torch_dir') != ''
  plugin = '../../python/strata_alloc/torch_plugin'
  alias_target(
    'torch-plugin',
    static_library(
      'torch_plugin',
      [plugin / 'allocator.cc', plugin / 'device.cc', plugin / 'private_pools.cc'],
      cpp_args: ['-DNDEBUG', '-isystem', get_option('bench_torch_dir') / 'include', '-isystem', cuda_include],
      include_directories: public_includes,
      build_by_default: false,
    ),
  )
endif
