# The wheel: everything with this tag. pyproject.toml selects it.
tag = 'python-runtime'
site_packages = import('python').find_installation(pure: false).get_install_dir()
package = site_packages / 'strata_alloc'

install_subdir(
  'strata_alloc',
  install_dir: site_packages,
  exclude_directories: ['__pycache__', '_cupy/__pycache__', '_snapshot/__pycache__'],
  install_tag: tag,
)
# From 3.15, Python runs the .start file in place of the .pth file of the same name.
install_data(
  ['strata_alloc.pth', 'strata_alloc.start', '_strata_alloc_start.py'],
  install_dir: site_packages,
  install_tag: tag,
)
# The PyTorch allocator is compiled against these at first use.
install_subdir('../include/strata', install_dir: package / 'include', install_tag: tag)

# A wheel cannot hold symbolic links, so each program is copied under the name that finds it.
foreach entry : [
  [libstrata, 'lib', 'libstrata.so.0'],
  [libstrata_preload, 'lib', 'libstrata_preload.so'],
  [libstrata_cupy, 'lib', 'libstrata_cupy.so'],
  [strata_command, 'bin', 'strata'],
]
  custom_target(
    'wheel_' + entry[2],
    input: entry[0],
    output: entry[2],
    command: ['cp', '@INPUT@', '@OUTPUT@'],
    install: true,
    install_dir: package / entry[1],
    install_tag: tag,
  )
endforeach
