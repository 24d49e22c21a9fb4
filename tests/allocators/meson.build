test_sources += files(
  'best_fit_test.cc',
  'blocks_test.cc',
  'frees_test.cc',
  'heaps_test.cc',
  'pages_test.cc',
  'pinned_retry_test.cc',
  'sharing_test.cc',
  'sources_test.cc',
  'stitches_test.cc',
  'streams_test.cc',
)
