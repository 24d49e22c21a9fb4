page_parts = configuration_data()
foreach part : [
  'page.html',
  'page.css',
  'data.js',
  'tag_history.js',
  'view.js',
  'timeline.js',
  'tag_lanes.js',
  'map.js',
  'tables.js',
  'main.js',
]
  page_parts.set(part.underscorify(), import('fs').read(part))
endforeach

page_parts_header = configure_file(input: 'page_parts.h.in', output: 'page_parts.h', configuration: page_parts)
