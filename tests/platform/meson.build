test_sources += files(
  'cuda_driver_test.cc',
  'seam_capture_test.cc',
  'seam_test.cc',
  'simulator_memory_test.cc',
  'simulator_test.cc',
)
if cuda_found
  test_sources += files('cuda_abi_test.cc')
endif
