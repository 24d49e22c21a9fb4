fs = import('fs')
patch_sources = configure_file(
  input: 'patch_sources.h.in',
  output: 'patch_sources.h',
  configuration: {
    'patch': fs.read('patch.cu'),
    'access_check': fs.read('../checks/watch/access_check.h'),
    'hit_log': fs.read('../checks/watch/hit_log.h'),
    'poison': fs.read('../checks/watch/poison.h'),
  },
)
core_sources += files(
  'device_code.cc',
  'instrument.cc',
  'listener.cc',
  'nvidia_files.cc',
  'patch_compiler.cc',
  'patcher.cc',
)
watch_at_load = files('at_load.cc')
