gtest_dep = dependency('gtest', main: true, required: get_option('tests'))
summary('Tests', gtest_dep.found() ? 'built' : 'left out: they need GoogleTest and -Dtests')
if not gtest_dep.found()
  subdir_done()
endif

# Folders add to these, and share one executable to keep link time down. A folder whose tests need
# a process of their own declares its own executable.
test_sources = []
process_test_sources = []
test_deps = [core_dep, gtest_dep]
test_includes = include_directories('.')
test_programs = []  # What the tests run. They find it with build_path().
# Optimising the tests' own code any further only doubles their compile time.
test_options = get_option('optimization') in ['2', '3'] ? ['optimization=1'] : []
# For a target of four files or more. A smaller one would not earn back the precompiling.
test_headers = meson.current_source_dir() / 'test_headers.h'

subdir('support')
subdir('adapters')
subdir('base')
subdir('platform')
subdir('allocators')
subdir('contract')
subdir('tensors')
subdir('faults')
subdir('sleep')
subdir('model')
subdir('flags')
subdir('trace')
subdir('generator')
subdir('preload')
subdir('cli')
if get_option('b_sanitize') != 'thread'  # These start no thread.
  subdir('fuzz')
  subdir('hunt')
  subdir('report')
endif
subdir('engine')
subdir('collective')
subdir('examples')
subdir('checks')
subdir('watch')
subdir('scripts')
subdir('python')
subdir('surface')
subdir('docs')

strata_tests = executable(
  'strata_tests',
  test_sources,
  include_directories: test_includes,
  dependencies: test_deps,
  cpp_pch: test_headers,
  override_options: test_options,
)
test(
  'strata_tests',
  strata_tests,
  protocol: 'gtest',
  timeout: 1200,
  is_parallel: false,  # Some tests measure the GPU's free memory, and one takes most of it.
  depends: test_programs,
  env: {'STRATA_TEST_SOURCE_DIR': meson.project_source_root()},
)

# Tests of the process's own allocator, which has one backend for as long as the process lives.
strata_process_tests = executable(
  'strata_process_tests',
  process_test_sources,
  dependencies: test_support_dep,
  override_options: test_options,
)
foreach backend : ['sim', 'cuda']
  test(
    'strata_process_tests_' + backend,
    strata_process_tests,
    env: {'STRATA_BACKEND': backend, 'STRATA_SIM_DEVICE_COUNT': '2'},
    protocol: 'gtest',
    is_parallel: backend == 'sim',  # One of them fills most of the GPU.
    timeout: 300,
  )
endforeach
