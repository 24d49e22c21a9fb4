# Kept out of libstrata, which then needs neither zlib nor ICU. The little of ICU that is used is
# linked in, because its shared libraries are large and have another name in each distribution.
trace_library = static_library(
  'strata_trace',
  files(
    'awake_bytes.cc',
    'cell_numbers.cc',
    'csv_reader.cc',
    'detail_reader.cc',
    'line_reader.cc',
    'log_lines.cc',
    'places.cc',
    'rmm_log.cc',
    'tag_cell.cc',
    'text_decoder.cc',
    'trace_builder.cc',
  ),
  dependencies: [core_dep, dependency('zlib'), dependency('icu-i18n', static: true)],
  kwargs: warm_code,
)
trace_dep = declare_dependency(link_with: trace_library, dependencies: core_dep)
