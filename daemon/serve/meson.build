uses = ['proto/base', 'proto/model', 'proto/wire', 'daemon/base', 'daemon/keep', 'daemon/collect', 'daemon/instruments']
sources = files(
  'account.c',
  'call.c',
  'listener.c',
  'method-count.c',
  'method-events.c',
  'method-samples.c',
  'method-status.c',
  'methods.c',
  'peer.c',
  'server.c',
  'worker.c',
)
