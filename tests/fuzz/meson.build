# The seeded tests link exactly what the fuzzer does, so every build shows that it still links.
fuzz_sources = files('allocator_target.cc', 'options_target.cc', 'trace_target.cc')
fuzz_build = {
  'dependencies': [model_dep, cli_dep, dependency('zlib')],
  'cpp_pch': test_headers,
  'override_options': test_options,
}

test(
  'strata_seeded_fuzz_tests',
  executable('strata_seeded_fuzz_tests', fuzz_sources, 'seeded_test.cc', kwargs: fuzz_build),
  protocol: 'gtest',
  timeout: 300,
  env: {'STRATA_TEST_SOURCE_DIR': meson.project_source_root()},
)

# Only in the build that scripts/fuzz.sh configures.
if '-fsanitize=fuzzer-no-link' in get_option('cpp_args')
  executable('strata_fuzz', fuzz_sources, 'libfuzzer_entry.cc', link_args: '-fsanitize=fuzzer', kwargs: fuzz_build)
endif
