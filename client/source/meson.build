uses = ['proto/base', 'proto/model', 'proto/wire', 'client/base', 'client/fleet/clickhouse']
sources = files(
  'child.c',
  'connection.c',
  'event-list.c',
  'group-call.c',
  'group.c',
  'hosts.c',
  'record-target.c',
  'recorder.c',
  'session.c',
  'source-heading.c',
  'source-options.c',
  'source.c',
  'sum.c',
  'transport.c',
  'wait-source.c',
  'workload.c',
)
