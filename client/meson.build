client_sources = files(
  'aim.c',
  'call-tree.c',
  'child.c',
  'command.c',
  'commands/bridge.c',
  'commands/dump.c',
  'commands/list.c',
  'commands/record.c',
  'commands/report.c',
  'commands/script.c',
  'commands/status.c',
  'commands/waits.c',
  'completion.c',
  'connection.c',
  'cost.c',
  'event-list.c',
  'json-writer.c',
  'options.c',
  'output.c',
  'recorder.c',
  'session.c',
  'shell.c',
  'source-heading.c',
  'source-options.c',
  'source.c',
  'timeline.c',
  'times.c',
  'transport.c',
  'warnings.c',
  'workload.c',
)
client_libraries = [layer['proto/wire'], dependency('json-c'), cc.find_library('m')]

# Turns a file into the initializer of an array, to build it into the program.
list_bytes = ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@']

# Each adds to the two lists above.
subdir('annotate')
subdir('dictionary')
subdir('diff')
subdir('doctor')
subdir('formats')
subdir('report')
subdir('stat')
subdir('top')
subdir('waits')

# Everything but main(), so that tests and fuzzers can link it.
client_core = declare_dependency(
  link_with: static_library('client_core', client_sources, dependencies: client_libraries),
  dependencies: client_libraries,
)
cpuprof = executable('cpuprof', 'main.c', dependencies: client_core, install: true)
