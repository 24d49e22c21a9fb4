# These tests ask for their own source lines, so they need debug info whatever the build type.
checks_subject = executable(
  'checks_subject',
  'subject.cc',
  dependencies: strata_dep,
  link_with: shared_library('checks_late_free', 'late_free.cc', dependencies: strata_dep),
  cpp_args: '-g1',
)
checks_first_file = shared_library('checks_first_file', 'first_file.cc', cpp_args: ['-g1', '-gdwarf-5'])
strata_checks_tests = executable(
  'strata_checks_tests',
  files(
    'bounds_test.cc',
    'cost_test.cc',
    'findings_test.cc',
    'gallery_test.cc',
    'lifetime_test.cc',
    'line_table_test.cc',
    'modules_test.cc',
    'process_test.cc',
    'sites_test.cc',
    'suppressions_test.cc',
    'trace_file_test.cc',
    'verdict_test.cc',
  ),
  dependencies: [test_support_dep, cli_dep],
  cpp_args: '-g1',
  cpp_pch: test_headers,
  override_options: test_options,
)
test(
  'strata_checks_tests',
  strata_checks_tests,
  protocol: 'gtest',
  timeout: 300,
  depends: [checks_first_file, checks_subject, test_programs],
  env: {'STRATA_TEST_SOURCE_DIR': meson.project_source_root()},
)
test(
  'verdicts',
  find_program('python3'),
  args: ['-B', files('test_verdicts.py')],
  env: {'STRATA_TEST_BUILD_DIR': meson.project_build_root()},
  depends: [checks_subject, test_programs],
  timeout: 300,
)
