test_sources += files('compare_test.cc', 'guided_search_test.cc', 'search_test.cc')

hunted_program = executable(
  'hunted_program',
  'hunted_program.cc',
  dependencies: stand_in_dep,
  cpp_args: '-g',
  override_options: ['optimization=0'],
)
foreach name, programs : {'command': [hunted_program, demo_programs], 'gallery': example_programs}
  test(
    'strata_hunt_' + name,
    find_program('python3'),
    args: ['-B', files('test_@0@.py'.format(name))],
    depends: [strata_command, libstrata_preload, programs],
    env: {'STRATA_TEST_BUILD_DIR': meson.project_build_root()},
    timeout: 900,
  )
endforeach

if get_option('b_sanitize') == 'none'  # A sanitizer's own memory would be measured.
  test(
    'strata_hunt_memory',
    find_program('python3'),
    args: ['-B', files('test_memory.py')],
    depends: [
      strata_command,
      libstrata_preload,
      executable('large_output', 'large_output.cc', dependencies: stand_in_dep),
    ],
    env: {'STRATA_TEST_BUILD_DIR': meson.project_build_root()},
    timeout: 900,
  )
endif
