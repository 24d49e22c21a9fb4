# In a folder of its own, so that only the program which asks for it can find it.
stand_in_nccl = shared_library('nccl', 'stand_in_nccl.cc', soversion: '2')
nccl_program = executable('nccl_program', 'nccl_program.cc', dependencies: stand_in_dep)
test(
  'nccl_captures',
  find_program('python3'),
  args: ['-B', files('test_captures.py')],
  env: {'STRATA_TEST_BUILD_DIR': meson.project_build_root()},
  depends: [stand_in_nccl, nccl_program, libstrata, libstrata_preload, strata_command],
  timeout: 300,
)
