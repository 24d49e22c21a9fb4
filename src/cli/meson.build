# Each is only headers, which may be on the include path with no package file.
header_libraries = []
foreach name, library : {
  'CLI11': {'version': '>=2.1', 'header': 'CLI/App.hpp', 'package': 'libcli11-dev'},
  'nlohmann_json': {'version': '>=3.9', 'header': 'nlohmann/json.hpp', 'package': 'nlohmann-json3-dev'},
}
  found = dependency(name, version: library['version'], method: 'pkg-config', required: false)
  if not found.found() and not cpp.has_header(library['header'])
    error('The strata command needs @0@. Debian and Ubuntu have it as @1@.'.format(name, library['package']))
  endif
  header_libraries += found
endforeach

cli_args = ['-DSTRATA_VERSION="@0@"'.format(meson.project_version())]
cli_args += '-DSTRATA_LIBDIR="@0@"'.format(get_option('libdir'))

subdir('report')

# The code whose time grows with a trace or with a program's output.
cli_hot_library = static_library(
  'strata_cli_hot',
  files(
    'hunt/compare/binary_model.cc',
    'hunt/compare/line_fields.cc',
    'hunt/compare/line_index.cc',
    'hunt/compare/outcome.cc',
    'hunt/compare/sorted_lines.cc',
    'hunt/compare/text_changes.cc',
    'hunt/compare/text_coverage.cc',
    'hunt/compare/text_lines.cc',
    'hunt/compare/text_model.cc',
    'hunt/compare/text_noise.cc',
    'replay/replayer.cc',
    'replay/tag_peaks.cc',
    'replay/tag_player.cc',
    'report/page.cc',
    'report/page_data.cc',
  ),
  page_parts_header,
  dependencies: [trace_dep, dependency('zlib')],
  kwargs: warm_code,
)

# All the rest but main(), so that the tests can link it. Optimising it would double its compile
# time and save none that a user could notice.
cli_library = static_library(
  'strata_cli',
  files(
    'arguments.cc',
    'commands.cc',
    'hunt/compare/baseline.cc',
    'hunt/compare/line_filter.cc',
    'hunt/hunt_command.cc',
    'hunt/program/captured_run.cc',
    'hunt/program/injected_program.cc',
    'hunt/program/input_replay.cc',
    'hunt/program/same_site.cc',
    'hunt/program/watched_file.cc',
    'hunt/report/hunt_report.cc',
    'hunt/report/text_report.cc',
    'hunt/search/bisect.cc',
    'hunt/search/guided_search.cc',
    'hunt/search/narrow.cc',
    'hunt/search/proof.cc',
    'hunt/search/reader.cc',
    'hunt/search/search.cc',
    'hunt/search/site_rules.cc',
    'hunt/search/site_search.cc',
    'hunt/search/trials.cc',
    'info/info_command.cc',
    'json.cc',
    'launch/launch_command.cc',
    'launch/ranks.cc',
    'overwrites.cc',
    'replay/replay_command.cc',
    'report/report_command.cc',
    'run/check_flags.cc',
    'run/findings_json.cc',
    'run/findings_sarif.cc',
    'run/foreground.cc',
    'run/injected_environment.cc',
    'run/job.cc',
    'run/run_command.cc',
    'run/verdict.cc',
    'snapshot.cc',
    'table.cc',
    'whole_file.cc',
  ),
  command_base_sources,
  link_with: cli_hot_library,
  dependencies: [trace_dep, header_libraries],
  cpp_args: cli_args,
  kwargs: warm_code + {'override_options': no_unity + ['optimization=0']},
)
cli_dep = declare_dependency(link_with: cli_library, dependencies: trace_dep, compile_args: cli_args)
cli_main = files('main.cc')
