model_dep = declare_dependency(
  link_with: static_library(
    'test_model',
    files('model.cc', 'model_tags.cc', 'promise.cc'),
    dependencies: test_support_dep,
    override_options: test_options,
  ),
  dependencies: test_support_dep,
)
test_deps += model_dep
test_sources += files('model_test.cc', 'soak_test.cc')
