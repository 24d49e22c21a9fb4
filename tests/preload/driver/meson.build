# In a folder of its own, so that only the programs which ask for it can find it.
stand_in_map = meson.current_source_dir() / 'exports.map'
stand_in_driver = shared_library(
  'cuda',
  'contexts.cc',
  'green_contexts.cc',
  'launches.cc',
  'managed.cc',
  'memory.cc',
  'pools.cc',
  'resolver.cc',
  'unsupported.cc',
  include_directories: test_includes,
  dependencies: core_dep,
  link_args: ['-Wl,--version-script=' + stand_in_map, '-Wl,-Bsymbolic'],
  link_depends: stand_in_map,
  soversion: '1',
  override_options: test_options,
)
# The same code, less the entry points that came after each release.
old_drivers = []
foreach release : ['11080', '12000']
  old_map = meson.current_source_dir() / 'exports_' + release + '.map'
  old_drivers += shared_library(
    'cuda_' + release,
    objects: stand_in_driver.extract_all_objects(recursive: false),
    dependencies: core_dep,
    link_args: ['-Wl,--version-script=' + old_map, '-Wl,-Bsymbolic', '-Wl,-soname,libcuda.so.1'],
    link_depends: old_map,
  )
endforeach
stand_in_dep = declare_dependency(
  link_with: stand_in_driver,
  include_directories: [test_includes, public_includes, private_includes],
  dependencies: system_deps,
)
