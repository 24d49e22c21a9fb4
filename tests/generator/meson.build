test_sources += files('generator_test.cc')
test_deps += generator_dep
