# These tests ask for their own source lines, so they need debug info whatever the build type.
strata_sleep_tests = executable(
  'strata_sleep_tests',
  files(
    'checked_sleep_test.cc',
    'sleep_faults_test.cc',
    'sleep_test.cc',
    'spill_test.cc',
    'tagged_tensors_test.cc',
  ),
  dependencies: test_support_dep,
  cpp_args: '-g1',
  cpp_pch: test_headers,
  override_options: test_options,
)
test(
  'strata_sleep_tests',
  strata_sleep_tests,
  protocol: 'gtest',
  timeout: 600,
  is_parallel: false,  # Some tests measure the GPU's free memory.
)
process_test_sources += files('shared_sleep_test.cc')
