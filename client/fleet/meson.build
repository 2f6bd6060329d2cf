uses = ['proto/base', 'proto/model', 'proto/wire', 'client/base', 'client/source', 'client/formats']
sources = files(
  'cursor.c',
  'otlp.c',
  'push.c',
  'pyroscope.c',
  'requests.c',
)
