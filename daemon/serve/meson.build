uses = ['proto/base', 'proto/model', 'proto/wire', 'daemon/base', 'daemon/keep', 'daemon/collect', 'daemon/instruments']
sources = files(
  'access.c',
  'account.c',
  'call.c',
  'feed.c',
  'listener.c',
  'measurement.c',
  'method-count.c',
  'method-events.c',
  'method-profile.c',
  'method-record.c',
  'method-status.c',
  'method-trace.c',
  'methods.c',
  'past.c',
  'peer.c',
  'server.c',
)
