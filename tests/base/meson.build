test_sources += files('child_process_test.cc', 'host_memory_test.cc', 'system_test.cc', 'text_test.cc')
