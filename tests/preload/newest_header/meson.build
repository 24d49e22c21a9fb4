list_intercepts = executable(
  'list_intercepts',
  'list_intercepts.cc',
  include_directories: [public_includes, private_includes],
  override_options: ['optimization=0'],
)
test(
  'newest_header',
  find_program('python3'),
  args: ['-B', files('test_newest_header.py')],
  env: {
    'STRATA_TEST_CXX': ' '.join(cpp.cmd_array()),
    'STRATA_TEST_INTERCEPTS': list_intercepts.full_path(),
  },
  depends: list_intercepts,
)
