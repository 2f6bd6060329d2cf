uses = ['proto/base', 'proto/wire']
libraries = [cc.find_library('m'), dependency('json-c')]
# It is loaded when it is needed.
libraries += [dependency('libcurl').partial_dependency(compile_args: true, includes: true), dependency('dl')]
sources = files(
  'command.c',
  'completion.c',
  'csv.c',
  'http.c',
  'json-writer.c',
  'option-parsers.c',
  'options.c',
  'output.c',
  'shell.c',
  'time-syntax.c',
  'times.c',
  'user-names.c',
)
