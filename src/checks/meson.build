core_sources += files(
  'block_registry.cc',
  'findings.cc',
  'inspector.cc',
  'inspector_reports.cc',
  'kernel_fault.cc',
  'launch_file.cc',
  'patterns.cc',
  'plan.cc',
  'poison_trail.cc',
  'poisoned_block.cc',
  'quarantine.cc',
  'recent_launches.cc',
  'report/finding_file.cc',
  'report/finding_report.cc',
  'report/suppressions.cc',
  'sampling.cc',
  'trace_writer.cc',
  'verifier.cc',
  'watch/block_history.cc',
  'watch/fault_report.cc',
  'watch/harmless_reads.cc',
  'watch/judge.cc',
  'watch/run_files.cc',
  'watch/watch.cc',
  'watch/watch_reports.cc',
)

# Only this file sees the toolkit's headers.
nvtx_args = cuda_found ? ['-isystem', cuda_include] : []
nvtx_found = cuda_found and cpp.has_header('nvtx3/nvToolsExtMem.h', args: nvtx_args)
summary('Sanitizer annotations', nvtx_found ? 'built' : 'left out: they need nvToolsExtMem.h')
core_objects = static_library(
  'strata_sanitizer',
  'sanitizer.cc',
  include_directories: [public_includes, private_includes],
  gnu_symbol_visibility: 'inlineshidden',
  cpp_args: nvtx_found ? nvtx_args + ['-DSTRATA_HAS_NVTX'] : [],
  pic: true,
).extract_all_objects(recursive: false)
