tensor_tests = executable(
  'tensor_tests',
  'arena_test.cc',
  'pinned_tensors_test.cc',
  'private_pools_test.cc',
  'random_tensors_test.cc',
  'tensors_test.cc',
  include_directories: test_includes,
  dependencies: test_deps,
  cpp_pch: test_headers,
  override_options: ['optimization=0'],
)
test('tensor_tests', tensor_tests, protocol: 'gtest', timeout: 300)
