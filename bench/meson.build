subdir('hunt')

# Built on request: `ninja bench`, or scripts/bench.sh.
benchmark_dep = dependency('benchmark', required: get_option('benchmarks'), include_type: 'system')
if not benchmark_dep.found()
  subdir_done()
endif

bench_includes = [include_directories('.'), public_includes, private_includes]
bench_build = '@0@, -O@1@, @2@ @3@'.format(
  meson.project_version(),
  get_option('optimization'),
  cpp.get_id(),
  cpp.version(),
)
if get_option('b_sanitize') != 'none'
  bench_build += ', sanitizers on'
endif

bench_inputs = static_library(
  'bench_inputs',
  'inputs/flags.cc',
  'inputs/traces.cc',
  include_directories: bench_includes,
  kwargs: warm_code,
  build_by_default: false,
)
inputs_dep = declare_dependency(link_with: bench_inputs, dependencies: [generator_dep, trace_dep])

bench_common = static_library(
  'bench_common',
  'cases.cc',
  'contenders/strata.cc',
  'harness/trial.cc',
  'main.cc',
  'workloads/churn.cc',
  'workloads/cold_replay.cc',
  'workloads/first_allocation.cc',
  'workloads/overlap.cc',
  'workloads/replay.cc',
  'workloads/steps.cc',
  cpp_args: '-DSTRATA_BENCH_BUILD="@0@"'.format(bench_build),
  include_directories: bench_includes,
  dependencies: [benchmark_dep, system_deps],
  kwargs: hot_code,
  build_by_default: false,
)

# It needs the simulator's streams, which libstrata.so keeps to itself, so it links statically.
bench_sim = executable(
  'strata_bench_sim',
  'harness/machine_sim.cc',
  include_directories: bench_includes,
  link_whole: bench_common,
  dependencies: [inputs_dep, benchmark_dep],
  build_by_default: false,
)
bench_scale = executable(
  'strata_bench_scale',
  'scale.cc',
  'scale/footprint.cc',
  include_directories: bench_includes,
  dependencies: [inputs_dep, benchmark_dep],
  build_by_default: false,
)
bench_targets = [bench_sim, bench_scale]

if cuda_found
  subdir('contenders')
  subdir('preload')

  tag_kernel = custom_target(
    'tag_kernel',
    input: 'harness/tag_kernel.cu',
    output: 'tag_kernel.o',
    depend_files: 'harness/tag_kernel.h',
    command: [nvcc, '-c', '-O2', '-arch=all-major', '-Xcompiler=-fPIC', '@INPUT@', '-o', '@OUTPUT@'],
  )

  # libstrata.so comes first, so that the static libraries supply only the trace reader.
  bench_targets += executable(
    'strata_bench',
    'harness/machine_cuda.cc',
    builtin_peer_sources,
    tag_kernel,
    include_directories: bench_includes,
    link_whole: bench_common,
    link_with: libstrata,
    dependencies: [inputs_dep, benchmark_dep, bench_cudart, bench_cccl],
    build_by_default: false,
  )
endif

subdir('collective')

alias_target('bench', bench_targets)

bench_python = find_program('python3', required: false)
if bench_python.found() and not get_option('tests').disabled()
  test(
    'bench_report',
    bench_python,
    args: ['-B', '-m', 'unittest', 'discover', '-s', 'tests', '-t', '.'],
    workdir: meson.current_source_dir(),
    env: {'BENCH_BUILD_DIR': meson.project_build_root()},
    depends: [bench_sim, bench_scale],
    timeout: 300,
  )
endif
