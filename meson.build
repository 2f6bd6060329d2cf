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

# Turns a file into the initializer of an array, to build it into a program.
list_bytes = ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@']

subdir('bpf')

# Each of these folders is a static library. Its meson.build lists its `sources`, its `libraries` and the layers that it
# `uses`, which must come before it here. ./dev lint fails on an include of any other.
layers = [
  'proto/base',
  'proto/model',
  'proto/wire',

  'daemon/base',
  'daemon/channel',
  'daemon/resolver',
  'daemon/broker',

  'daemon/keep',
  'daemon/collect',
  'daemon/instruments',
  'daemon/serve',

  'client/base',
  'client/fleet/clickhouse',
  'client/source',
  'client/dictionary',
  'client/analysis',
  'client/formats',
  'client/fleet',
  'client/top',
  'client/commands',
]
layer = {}
foreach folder : layers
  libraries = []
  subdir(folder)
  foreach used : uses
    libraries += layer[used]
  endforeach
  archive = static_library(folder.underscorify(), sources, include_directories: top, dependencies: libraries)
  layer += {folder: declare_dependency(link_with: archive, include_directories: top, dependencies: libraries)}
endforeach

subdir('daemon')
subdir('client')
subdir('docs')
subdir('systemd')
subdir('data/completions')
if get_option('tests')
  subdir('tests')
endif
