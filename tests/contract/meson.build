test_sources += files(
  'allocator_flags_test.cc',
  'apart_test.cc',
  'facade_test.cc',
  'graph_test.cc',
  'guarantees_test.cc',
  'heap_test.cc',
  'hooks_test.cc',
  'own_stack_test.cc',
  'out_of_memory_test.cc',
  'overlap_test.cc',
  'resource_contract_test.cc',
  'scale_test.cc',
  'spared_test.cc',
  'stitch_test.cc',
  'unlocked_test.cc',
)

add_languages('c', native: false)
process_test_sources += files(
  'c_api_test.cc',
  'c_client.c',
  'import_failures_test.cc',
  'import_test.cc',
  'per_thread_build_test.cc',
)
