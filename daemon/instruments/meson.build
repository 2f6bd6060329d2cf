uses = ['proto/base', 'proto/model', 'proto/wire', 'daemon/base', 'daemon/broker', 'daemon/keep', 'daemon/collect']
cc.has_header('perfmon/pfmlib_perf_event.h', required: true) # the library is loaded when it is needed
libraries = [bpf, dependency('dl')]
sources = files(
  'cpu/cpu.c',
  'events/generic.c',
  'events/inventory.c',
  'events/listing.c',
  'events/measurement.c',
  'events/meter.c',
  'events/pfm.c',
  'events/probes.c',
  'events/rate.c',
  'events/recording.c',
  'events/sampled-event.c',
  'events/scope.c',
  'events/spec.c',
  'events/terms.c',
  'waits/blame.c',
  'waits/charges-export.c',
  'waits/charges.c',
  'waits/kind.c',
  'waits/locks.c',
  'waits/probes.c',
  'waits/sites.c',
  'waits/trace.c',
  'waits/tracer.c',
  'waits/waits.c',
)
