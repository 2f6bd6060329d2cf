project(
  'cpuprof',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.62',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
top = include_directories('.')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DCPUPROF_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
    '-Wno-format-truncation',
    '-Wno-missing-field-initializers',
    '-Wno-unused-parameter',
  ),
  language: 'c',
)

if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

subdir('proto')
subdir('bpf')
subdir('daemon')
subdir('client')
subdir('docs')
subdir('systemd')
subdir('data/completions')
if get_option('tests')
  subdir('tests')
endif
