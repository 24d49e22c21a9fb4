core_sources += files(
  'assert.cc',
  'bytes.cc',
  'child_process.cc',
  'errno_text.cc',
  'host_memory.cc',
  'log.cc',
  'place.cc',
  'status.cc',
  'text.cc',
  'thread_record.cc',
)

# Only the command and the tests need these, so they stay out of libstrata.so.
command_base_sources = files('descendants.cc', 'temporary_folder.cc')
