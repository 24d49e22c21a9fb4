# nvcc links these itself, as a user would have it. They are slow to compile, so they are built only
# where they can run, or by `ninja preload-gpu-programs`.
gpu_builds = {
  'contracts': ['contracts.cu'],
  'contracts_shared': ['contracts.cu', '-cudart=shared', '--default-stream=per-thread'],
  'algorithms': ['algorithms.cu'],
  'libraries': ['libraries.cu', '-lcublas', '-lcufft', '-lcusolver', '-lcuda'],
  'copies': ['copies.cu'],
  'copies_per_thread': ['copies.cu', '--default-stream=per-thread'],
  'faults': ['faults.cu', '-g', '-lcuda'],
  'pools_per_thread': ['pools.cu', '-lcuda', '--default-stream=per-thread'],
}
with_strata = [
  '-I' + meson.project_source_root() / 'include',
  '--pre-include=' + meson.current_source_dir() / 'renamed.h',
  '-L' + meson.project_build_root(),
  '-lstrata',
  '-Xlinker=-rpath=' + meson.project_build_root(),
]
foreach name : ['blocks', 'bugs', 'managed', 'pinned', 'pools']
  gpu_builds += {
    name: [name + '.cu', '-lcuda'],
    name + '_linked': [name + '.cu', '-lcuda'] + with_strata,
  }
endforeach

gpu_programs = []
foreach name, how : gpu_builds
  flags = []
  foreach word : how
    flags += word.startswith('-') ? [word] : []
  endforeach
  gpu_programs += custom_target(
    input: how[0],
    output: name,
    depend_files: ['expect.h', 'kernels.h', 'kinds.h', 'partition.h', 'renamed.h'],
    depends: name.endswith('_linked') ? libstrata : [],
    command: [nvcc, '-std=c++17', '@INPUT@', '-o', '@OUTPUT@', '-Xlinker=-rpath=' + cuda_lib, flags],
    build_by_default: false,
  )
endforeach
alias_target('preload-gpu-programs', gpu_programs)

gpu_python = find_program('python3', required: false)
if gpu_python.found()
  foreach name : ['launches', 'programs']
    test(
      'preload_gpu_' + name,
      gpu_python,
      args: ['-B', files('test_' + name + '.py')],
      env: {'STRATA_TEST_BUILD_DIR': meson.project_build_root()},
      depends: [
        strata_command,
        libstrata,
        libstrata_preload,
        import('fs').exists('/dev/nvidiactl') ? gpu_programs : [],
      ],
      is_parallel: false,  # One of them takes most of the device.
      timeout: 900,
    )
  endforeach
endif
