# An executable of their own, because only these tests see CCCL's headers.
adapter_sources = files('framework_calls_test.cc', 'std_allocator_test.cc')
adapter_args = []
if cuda_found
  adapter_sources += files('cuda_resource_test.cc')
  adapter_args += ['-isystem', cuda_include, '-isystem', cuda_include / 'cccl']
  adapter_args += '-DLIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE'
endif

adapter_tests = executable(
  'adapter_tests',
  adapter_sources,
  include_directories: test_includes,
  dependencies: test_deps,
  cpp_args: adapter_args,
  cpp_pch: test_headers,
  override_options: ['optimization=0'],
)
test('adapter_tests', adapter_tests, protocol: 'gtest', timeout: 300, depends: example_programs)

if cuda_found and get_option('b_sanitize') == 'none'
  test(
    'rmm_releases',
    find_program('python3'),
    args: ['-B', files('test_rmm_releases.py')],
    env: {
      'STRATA_TEST_CXX': ' '.join(cpp.cmd_array()),
      'STRATA_TEST_CUDA': cuda_root,
      'STRATA_TEST_LIBRARY': libstrata.full_path(),
    },
    depends: libstrata,
    timeout: 600,
  )
endif
