uses = ['proto/base', 'proto/model', 'daemon/base', 'daemon/broker', 'daemon/keep', 'daemon/channel']
libraries = [bpf]
sources = files(
  'collector-round.c',
  'collector.c',
  'figures.c',
  'proc-reader.c',
  'processes.c',
  'sampler.c',
  'timers.c',
)
