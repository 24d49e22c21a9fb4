core_sources += files(
  'addr2line.cc',
  'elf_file.cc',
  'frame_names.cc',
  'kernel_name.cc',
  'launch.cc',
  'modules.cc',
  'output_file.cc',
  'python_stack.cc',
  'site_file.cc',
  'site_table.cc',
  'stack.cc',
  'symbolizer.cc',
)
