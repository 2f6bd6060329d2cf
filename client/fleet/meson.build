uses = ['proto/base', 'proto/model', 'proto/wire', 'client/base', 'client/source', 'client/formats']
sources = files(
  'cursor.c',
  'push.c',
)
