uses = ['proto/base', 'proto/model', 'daemon/base', 'daemon/broker', 'daemon/keep', 'daemon/channel']
libraries = [bpf]
sources = files(
  'collector-round.c',
  'collector.c',
  'containers.c',
  'figures.c',
  'idle-check.c',
  'invocation.c',
  'kernel-types.c',
  'memory-probes.c',
  'proc-reader.c',
  'processes.c',
  'runtimes/scripts.c',
  'ring.c',
  'sampler.c',
  'throttling.c',
  'timers.c',
)
