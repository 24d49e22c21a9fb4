# The tests use it too, so it is built whether or not the benchmarks are. A fused multiply-add
# rounds once instead of twice, which would give some processors other traces.
generator_dep = declare_dependency(
  link_with: static_library(
    'trace_generator',
    'generator.cc',
    'portable_random.cc',
    'programs.cc',
    cpp_args: '-ffp-contract=off',
    include_directories: [public_includes, private_includes],
    override_options: no_unity,
    build_by_default: false,
  ),
  include_directories: [public_includes, private_includes],
)
