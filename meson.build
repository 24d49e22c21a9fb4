project(
  'strata',
  'cpp',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=1.0.1',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2'],
)

cpp = meson.get_compiler('cpp')

# When it optimises, GCC 12 reports overlaps that do not exist inside std::string's operators, and
# overruns too if <string> was precompiled.
if cpp.get_id() == 'gcc' and cpp.version().version_compare('<13') and get_option('optimization') != '0'
  add_project_arguments(
    ['-Wno-restrict', '-Wno-array-bounds', '-Wno-stringop-overflow', '-Wno-stringop-overread'],
    language: 'cpp',
  )
endif

assertions = get_option('assertions')
if assertions.enabled() or (assertions.auto() and get_option('b_sanitize') != 'none')
  add_project_arguments('-DSTRATA_ASSERTIONS', language: 'cpp')
endif

public_includes = include_directories('include')
# The last is for clang-tidy and editors, which cannot read the compiler's precompiled header.
private_includes = include_directories('.', 'src', 'src/base/precompiled')
system_deps = [dependency('threads'), cpp.find_library('dl', required: false)]

# The toolkit is optional. nvcc runs in custom targets, which work with every Meson and CUDA version.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
cuda_found = nvcc.found()
cuda_include = ''
cuda_lib = ''
if cuda_found
  cuda_root = run_command('readlink', '-f', nvcc.full_path(), check: true).stdout().strip()
  cuda_root = import('fs').parent(import('fs').parent(cuda_root))
  cuda_include = cuda_root / 'include'
  cuda_lib = cuda_root / 'lib64'
endif

# How a target is compiled. Hot code runs in each allocation, and gets the build's whole optimisation.
# Warm code stops at -O2, which compiles a fifth faster than -O3. Private names may repeat from file
# to file, so a parent project's unity build must not join them.
no_unity = ['unity=off']
hot_code = {
  'cpp_pch': meson.current_source_dir() / 'src/base/precompiled/standard_headers.h',
  'override_options': no_unity,
}
at_most_o2 = get_option('optimization') == '3' ? ['optimization=2'] : []
warm_code = hot_code + {'override_options': no_unity + at_most_o2}
library_args = ['-fno-semantic-interposition', '-fno-plt']
library_part = {
  'include_directories': [public_includes, private_includes],
  'dependencies': system_deps,
  'gnu_symbol_visibility': 'inlineshidden',
  'cpp_args': library_args,
  'pic': true,
}

# Each folder adds its files to core_sources, and the next target takes them.
core_sources = []
subdir('src/base')
subdir('src/platform')
# Apart, so that a program which links libstrata.so can take the driver's loader and be sure not to
# get a second allocator with it.
platform = static_library('strata_platform', core_sources, kwargs: library_part + hot_code)

core_sources = []
subdir('flags')
subdir('src/sites')
subdir('src/checks')
subdir('src/instrument')
diagnostics = static_library('strata_diagnostics', core_sources, kwargs: library_part + warm_code)

core_sources = []
subdir('allocators')
subdir('src/hooks')
subdir('src/tally')
subdir('src/facade')
subdir('src/tensors')
core = static_library(
  'strata_core',
  core_sources,
  objects: [
    platform.extract_all_objects(recursive: false),
    diagnostics.extract_all_objects(recursive: false),
    core_objects,
  ],
  kwargs: library_part + hot_code,
)

# For the project's own programs, which use its private headers.
core_dep = declare_dependency(
  link_with: core,
  include_directories: [public_includes, private_includes],
  dependencies: system_deps,
)

collective_sources = []
subdir('src/engine')
subdir('src/collective')
subdir('src/preload')

exports_map = meson.current_source_dir() / 'packaging/libstrata.map'
# Thread exit, fork and graph destruction call back into the library, so it is never unloaded.
libstrata = shared_library(
  'strata',
  watch_at_load,
  include_directories: [public_includes, private_includes],
  gnu_symbol_visibility: 'inlineshidden',
  link_whole: [core, collective, intercepts],
  dependencies: system_deps,
  link_args: ['-Wl,-z,nodelete', '-Wl,--version-script=' + exports_map],
  link_depends: exports_map,
  version: meson.project_version(),
  install: true,
)
# Declared here so that it is built beside libstrata. It runs before a sanitizer has started.
libstrata_preload = shared_library(
  'strata_preload',
  shim_sources,
  include_directories: [public_includes, private_includes],
  dependencies: cpp.find_library('dl', required: false),
  gnu_symbol_visibility: 'hidden',
  cpp_args: shim_args,
  link_args: shim_link_args,
  link_depends: shim_map,
  override_options: no_unity,
  install: true,
)
strata_dep = declare_dependency(link_with: libstrata, include_directories: public_includes)
meson.override_dependency('strata', strata_dep)
subdir('flags/gflags')

# A project that uses Strata as a subproject gets the libraries and nothing else.
if meson.is_subproject()
  subdir_done()
endif

summary(
  'CUDA Toolkit',
  cuda_found ? cuda_root : 'not used: leaving out the examples, tests and benchmarks that need it',
)

subdir('src/trace')
subdir('src/cli')
# Declared here so that it is built as build/strata.
strata_command = executable('strata', cli_main, dependencies: cli_dep, install: true)

# The Python package looks for this beside libstrata. The interpreter supplies Python's symbols.
libstrata_cupy = shared_module(
  'strata_cupy',
  'python/cupy_native/cupy_objects.cc',
  'python/cupy_native/device_memory.cc',
  'python/cupy_native/trim.cc',
  dependencies: [strata_dep, system_deps],
  gnu_symbol_visibility: 'inlineshidden',
  cpp_args: library_args,
  link_args: '-Wl,-z,nodelete',
  install: true,
)

if get_option('wheel')
  subdir('python')
  subdir_done()
endif
subdir('packaging')

subdir('examples')
alias_target('demo', strata_command, libstrata_preload, demo_programs)

subdir('bench/generator')
subdir('tests')
subdir('bench')
