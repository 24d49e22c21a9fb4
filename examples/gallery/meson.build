# Debug info is what lets Strata name a line.
checks_sim = executable('checks_sim', 'checks_sim.cc', dependencies: strata_dep, cpp_args: '-g')
example_programs += checks_sim
demo_programs += executable('uninitialized_sim', 'uninitialized_sim.cc', dependencies: strata_dep, cpp_args: '-g')

gallery_programs = [
  'double_free',
  'leak',
  'missing_record_stream',
  'overflow',
  'overrun_read',
  'uninitialized_device',
  'uninitialized_managed',
  'uninitialized_pinned',
  'use_after_free',
]
foreach name : cuda_found ? gallery_programs : []
  object = custom_target(
    input: name + '.cu',
    output: name + '.o',
    depfile: name + '.d',
    command: [example_nvcc, '-g', '-lineinfo'],
  )
  program = executable(
    name,
    object,
    dependencies: [example_cudart, name == 'missing_record_stream' ? strata_dep : []],
    link_language: 'cpp',
  )
  if name == 'uninitialized_device'
    demo_programs += program
  else
    example_programs += program
  endif
endforeach
