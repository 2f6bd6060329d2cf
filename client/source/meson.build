uses = ['proto/base', 'proto/model', 'proto/wire', 'client/base']
sources = files(
  'child.c',
  'connection.c',
  'event-list.c',
  'record-target.c',
  'recorder.c',
  'session.c',
  'source-heading.c',
  'source-options.c',
  'source.c',
  'transport.c',
  'wait-source.c',
  'workload.c',
)
