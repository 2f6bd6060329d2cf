waits_sources = files(
  'blame.c',
  'charges-export.c',
  'charges.c',
  'kind.c',
  'locks.c',
  'probes.c',
  'sites.c',
  'trace.c',
  'tracer.c',
)
