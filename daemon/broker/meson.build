subdir('opener')

resolver_dir = get_option('libexecdir') / 'cpuprof'
from_bindir = run_command(
  'realpath', '-ms', '--relative-to', get_option('prefix') / get_option('bindir'), get_option('prefix') / resolver_dir,
  check: true,
).stdout().strip()

uses = ['proto/base', 'proto/model', 'daemon/base', 'daemon/channel', 'daemon/broker/opener']
libraries = [declare_dependency(compile_args: '-DRESOLVER_DIR_FROM_BINDIR="@0@"'.format(from_bindir))]
sources = files(
  'debug-paths.c',
  'debuginfod.c',
  'file-prepare.c',
  'file.c',
  'perf-map.c',
  'place-export.c',
  'place.c',
  'procfs.c',
  'reader.c',
  'resolver.c',
  'source.c',
  'space.c',
  'stacks.c',
  'subprocess.c',
  'supervisor.c',
  'sync.c',
  'target.c',
)
