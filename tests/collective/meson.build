collective_test_args = ['-DSTRATA_TEST_HAS_KERNEL=' + cuda_found.to_string()]
if cuda_found and cpp.has_header('nccl.h', args: '-I' + cuda_include)
  collective_test_args += '-DSTRATA_TEST_HAS_NCCL_HEADER'
endif
collective_test_deps = [collective_dep, test_support_dep]

# Making and comparing data takes most of the tests' time, so it is always optimised and never
# sanitized.
collective_elements = static_library(
  'collective_elements',
  'elements.cc',
  cpp_args: '-fno-sanitize=all',
  dependencies: collective_test_deps,
  override_options: ['optimization=2'],
)
collective_checks = static_library(
  'collective_checks',
  files('checks.cc', 'reducer_checks.cc'),
  link_with: collective_elements,
  dependencies: collective_test_deps,
  override_options: test_options,
)

# The second forks its ranks, so it cannot share a process with tests that start threads or CUDA.
collective_suites = {
  'strata_engine_tests': one_process_sources + files(
    'communicator_test.cc',
    'ipc_test.cc',
    'nccl_test.cc',
    'reduction_test.cc',
  ),
  'strata_rank_tests': files(
    'device_ranks_test.cc',
    'failure_test.cc',
    'reducer_test.cc',
    'rendezvous_test.cc',
    'shared_memory_test.cc',
    'world.cc',
  ),
}
foreach name, sources : collective_suites
  program = executable(
    name,
    sources,
    cpp_args: collective_test_args,
    cpp_pch: test_headers,
    link_with: collective_checks,
    dependencies: collective_test_deps,
    override_options: test_options,
  )
  test(name, program, protocol: 'gtest', timeout: 600)
  # The fill changes only values, which a sanitizer does not look at.
  if get_option('b_sanitize') == 'none'
    test(
      name + '_filled',
      program,
      protocol: 'gtest',
      timeout: 600,
      env: {'STRATA_ALLOC_FILL_VALUE': '255'},
    )
  endif
endforeach

subdir('captures')

test_sources += files('launch_test.cc')
test_programs += [strata_command, data_parallel_example]
