uses = ['proto/base', 'proto/model', 'proto/wire', 'client/base', 'client/fleet/clickhouse', 'client/source', 'client/formats']
sources = files(
  'clickhouse.c',
  'cursor.c',
  'otlp.c',
  'push.c',
  'pyroscope.c',
  'requests.c',
)
