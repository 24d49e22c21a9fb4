test_sources += files(
  'capture_faults_test.cc',
  'device_faults_test.cc',
  'fork_faults_test.cc',
  'misuse_faults_test.cc',
  'poisoned_context_test.cc',
  'reclaim_faults_test.cc',
  'stream_faults_test.cc',
)
test_programs += libstrata
process_test_sources += files('process_faults_test.cc')
