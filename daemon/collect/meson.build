uses = ['proto/base', 'proto/model', 'daemon/base', 'daemon/broker', 'daemon/keep']
libraries = [bpf]
sources = files(
  'collector-round.c',
  'collector.c',
  'figures.c',
  'processes.c',
  'procfs.c',
  'sampler.c',
  'timers.c',
)
