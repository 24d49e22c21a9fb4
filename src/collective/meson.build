# In the order that includes run.
collective_sources += files(
  'operation/operation.cc',
  'reduction/device_reduction.cc',
  'reduction/host_reduction.cc',
  'connection/errors.cc',
  'connection/staging.cc',
  'shm/device_workspace.cc',
  'shm/direct.cc',
  'shm/group.cc',
  'shm/handshake.cc',
  'shm/host_workspace.cc',
  'shm/liveness_lock.cc',
  'shm/ring.cc',
  'shm/send_receive.cc',
  'shm/shared_region.cc',
  'shm/shm_connection.cc',
  'shm/tree.cc',
  'nccl/at_load.cc',
  'nccl/library.cc',
  'nccl/nccl_connection.cc',
  'nccl/watchdog.cc',
  'rendezvous/join_info.cc',
  'rendezvous/launcher_variables.cc',
  'rendezvous/record_file.cc',
  'rendezvous/rendezvous.cc',
  'rendezvous/transport_choice.cc',
  'communicator/communicator.cc',
  'communicator/communicator_impl.cc',
  'communicator/operation_builder.cc',
  'communicator/operation_queue.cc',
  'reducer/bucket_plan.cc',
  'reducer/bucket_set.cc',
  'reducer/gradient_reducer.cc',
  'reducer/reducer_impl.cc',
)
collective_args = library_args

# The host's reduction, once for each instruction set. It relies on inlining in every build type.
instruction_sets = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mf16c'],
    'avx512': ['-mavx512f', '-mavx512bw', '-mavx512dq'],
  }
endif
reduce_kernels = []
foreach name, flags : instruction_sets
  reduce_kernels += static_library(
    'strata_reduce_' + name,
    'reduction/host_kernel.cc',
    include_directories: [public_includes, private_includes],
    gnu_symbol_visibility: 'inlineshidden',
    cpp_args: flags + ['-DSTRATA_REDUCE_KERNEL=reduce_' + name],
    override_options: ['optimization=2'],
    pic: true,
  )
endforeach

# The device's reduction, as an array. The PTX serves the GPUs that are not named.
if cuda_found
  fat_binary = custom_target(
    'reduce_kernel_fatbin',
    input: 'reduction/device_kernel.cu',
    output: 'reduce_kernel.fatbin',
    depend_files: files('reduction/kernel_arguments.h', '../../include/strata/collective/array.h'),
    command: [
      nvcc, '-std=c++17', '-fatbin', '-gencode=arch=compute_75,code=compute_75',
      '-gencode=arch=compute_80,code=sm_80', '-gencode=arch=compute_90,code=sm_90',
      '-I' + meson.project_source_root() / 'include', '-I' + meson.project_source_root() / 'src',
      '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  collective_sources += custom_target(
    'reduce_kernel_image',
    input: fat_binary,
    output: 'reduce_kernel_image.cc',
    command: [
      find_program('bin2c', dirs: cuda_root / 'bin'),
      '--type', 'longlong', '--padd', '0', '--name', 'reduce_kernel_image',
      '@INPUT@',
    ],
    capture: true,
  )
  collective_args += '-DSTRATA_HAS_REDUCE_KERNEL'
endif

# Part of libstrata, but apart from the core, so that programs which use neither skip building it.
collective = static_library(
  'strata_collective',
  collective_sources,
  link_whole: reduce_kernels,
  kwargs: library_part + warm_code + {'cpp_args': collective_args},
)
collective_dep = declare_dependency(link_with: collective, dependencies: core_dep)
