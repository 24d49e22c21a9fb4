core_sources += files(
  'backend.cc',
  'context.cc',
  'cuda_driver.cc',
  'cuda_loader.cc',
  'fork_mark.cc',
  'nccl_registration.cc',
)
subdir('sim')
