core_sources += files('frameworks.cc', 'summary.cc', 'tally.cc')
