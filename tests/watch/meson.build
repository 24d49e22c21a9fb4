# These tests ask for their own source lines, so they need debug info whatever the build type.
strata_watch_tests = executable(
  'strata_watch_tests',
  files(
    'bounds_test.cc',
    'harmless_reads_test.cc',
    'instrument_test.cc',
    'random_program_test.cc',
    'unwritten_test.cc',
  ),
  dependencies: test_support_dep,
  cpp_args: '-g1',
  cpp_pch: test_headers,
  override_options: test_options,
)
test(
  'strata_watch_tests',
  strata_watch_tests,
  protocol: 'gtest',
  timeout: 300,
  env: {
    'STRATA_TEST_SOURCE_DIR': meson.project_source_root(),
    # GCC 12's leak checker misjudges where NVRTC's thread-local data lies, and crashes there.
    'ASAN_OPTIONS': 'intercept_tls_get_addr=0',
  },
)

if get_option('b_sanitize') == 'none'
  test(
    'sanitizer_abi',
    find_program('python3'),
    args: ['-B', files('test_sanitizer_abi.py')],
    env: {'STRATA_TEST_CXX': ' '.join(cpp.cmd_array())},
  )
  if cuda_found
    subdir('gpu')
  endif
endif
