test_sources += files('model.cc', 'promise.cc', 'model_test.cc', 'soak_test.cc')
