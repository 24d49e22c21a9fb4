# An interpreter cannot load a library that was built with a sanitizer.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

python_test_env = {
  'PYTHONPATH': meson.project_source_root() / 'python',
  'STRATA_TEST_BUILD_DIR': meson.project_build_root(),
  'LD_LIBRARY_PATH': meson.project_build_root(),
}

# The frameworks' tests skip themselves unless python3 has the framework and there is a GPU.
test(
  'python',
  find_program('python3'),
  args: ['-B', '-m', 'unittest', 'discover', '--start-directory', meson.current_source_dir()],
  env: python_test_env,
  depends: [libstrata, libstrata_cupy, libstrata_preload, strata_command, stand_in_driver],
  timeout: 900,
)

plugin_compiler = cpp.cmd_array() + ['-Wall', '-Wextra'] + (get_option('werror') ? ['-Werror'] : [])
test(
  'torch_releases',
  find_program('python3'),
  args: ['-B', files('releases/test_torch_releases.py')],
  env: python_test_env + {'CXX': ' '.join(plugin_compiler)},
  depends: libstrata,
  timeout: 1200,
)
