core_sources += files(
  'assert.cc',
  'bytes.cc',
  'child_process.cc',
  'errno_text.cc',
  'host_memory.cc',
  'log.cc',
  'place.cc',
  'status.cc',
  'tag_name.cc',
  'temporary_folder.cc',
  'text.cc',
  'thread_record.cc',
)

# Only the command and the tests need this, so it stays out of libstrata.so.
command_base_sources = files('descendants.cc')
