uses = ['proto/base', 'proto/model', 'client/base']
sources = files(
  'columns.c',
  'conditions.c',
  'gaps.c',
  'names.c',
  'plan.c',
  'reader.c',
  'sql.c',
  'tables.c',
)
