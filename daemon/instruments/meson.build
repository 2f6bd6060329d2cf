uses = ['proto/base', 'proto/model', 'proto/wire', 'daemon/base', 'daemon/channel', 'daemon/broker', 'daemon/keep', 'daemon/collect']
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
  'heap/blocks.c',
  'heap/calibration.c',
  'heap/heap.c',
  'heap/library.c',
  'heap/placement.c',
  'heap/targets.c',
  'heap/uprobes.c',
  'waits/blame.c',
  'waits/charges-export.c',
  'waits/charges.c',
  'waits/kind.c',
  'waits/locks.c',
  'waits/object.c',
  'waits/probes.c',
  'waits/sites.c',
  'waits/trace.c',
  'waits/tracer.c',
  'waits/waits.c',
)

# It runs inside users' programs, so it is built the same way in every kind of build.
heap_library = shared_module(
  'cpuprof-heap',
  'heap/preload.c',
  name_prefix: '',
  include_directories: top,
  dependencies: dependency('dl'),
  c_args: ['-fno-sanitize=all', '-fno-builtin', '-fasynchronous-unwind-tables', '-U_FILE_OFFSET_BITS'],
  link_args: ['-s', '-Wl,-z,now'],
  override_options: ['b_sanitize=none', 'b_coverage=false', 'b_lto=false', 'optimization=2'],
  install: true,
  install_dir: resolver_dir,
)
sources += custom_target(input: heap_library, output: 'heap-library.inc', command: list_bytes, capture: true)
