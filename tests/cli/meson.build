test_sources += files('arguments_test.cc', 'overwrites_test.cc', 'strata_command_test.cc')
test_deps += cli_dep
test_programs += strata_command
