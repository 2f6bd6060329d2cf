uses = ['proto/base', 'proto/model', 'proto/wire', 'client/base', 'client/source']
# Only `annotate` needs the first two, and loads them then.
libraries = [
  dependency('capstone').partial_dependency(compile_args: true, includes: true),
  dependency('libdw').partial_dependency(compile_args: true, includes: true),
  dependency('dl'),
]
sources = files(
  'annotate/annotation-rows.c',
  'annotate/annotation.c',
  'annotate/binary.c',
  'annotate/disassemble.c',
  'annotate/line-table.c',
  'annotate/source-text.c',
  'call-tree.c',
  'cost.c',
  'culprit.c',
  'diff.c',
  'flat-stacks.c',
  'fold.c',
  'lifetime.c',
  'match.c',
  'memory-use.c',
  'noise.c',
  'timeline.c',
  'wait-chief.c',
  'wait-groups.c',
  'wait-side.c',
  'warnings.c',
)
