uses = []
libraries = [dependency('libxxhash').partial_dependency(compile_args: true, includes: true)]
sources = files(
  'array.c',
  'error.c',
  'file.c',
  'index.c',
  'kernel.c',
  'log.c',
  'memory.c',
  'parse.c',
  'pool.c',
  'table.c',
  'text.c',
)
