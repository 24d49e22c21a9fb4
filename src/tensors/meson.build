core_sources += files(
  'arena.cc',
  'books.cc',
  'cache.cc',
  'captures.cc',
  'homes.cc',
  'private_pools.cc',
  'tensors.cc',
)
