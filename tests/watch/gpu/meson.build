# The test compiles its programs itself, and only where there is a GPU.
test(
  'watch_gpu_programs',
  find_program('python3'),
  args: ['-B', files('test_watch.py')],
  env: {'STRATA_TEST_BUILD_DIR': meson.project_build_root(), 'STRATA_TEST_NVCC': nvcc.full_path()},
  depends: [strata_command, libstrata, libstrata_preload],
  is_parallel: false,  # It uses every core.
  timeout: 900,
)
