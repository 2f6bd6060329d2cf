client_sources += files(
  '../commands/annotate.c',
  'annotation-rows.c',
  'annotation.c',
  'binary.c',
  'disassemble.c',
  'line-table.c',
  'source-text.c',
)
# Both are loaded when they are needed.
client_libraries += [
  dependency('capstone').partial_dependency(compile_args: true, includes: true),
  dependency('libdw').partial_dependency(compile_args: true, includes: true),
  dependency('dl'),
]
