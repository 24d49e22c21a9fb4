test_sources += files(
  'file_forms_test.cc',
  'mixed_log_test.cc',
  'tags_test.cc',
  'trace_test.cc',
  'versions_test.cc',
  'write_failure_test.cc',
)
test_deps += [trace_dep, dependency('zlib')]
