# Linked by nvcc with its static runtime, and with nothing of Strata's.
preload_calls = custom_target(
  input: 'calls.cu',
  output: 'calls',
  command: [nvcc, '-std=c++17', '-O2', '@INPUT@', '-o', '@OUTPUT@', '-ldl'],
  depend_files: 'check_cost.h',
  build_by_default: false,
)
alias_target('bench-injection', preload_calls, strata_command, libstrata, libstrata_preload)
