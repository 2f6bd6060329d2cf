uses = ['proto/base', 'proto/wire']
libraries = [cc.find_library('m'), dependency('json-c')]
sources = files(
  'command.c',
  'completion.c',
  'csv.c',
  'json-writer.c',
  'option-parsers.c',
  'options.c',
  'output.c',
  'shell.c',
  'time-syntax.c',
  'times.c',
  'user-names.c',
)
