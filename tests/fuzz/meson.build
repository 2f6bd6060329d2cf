# Each is fuzz-NAME.c, with what it links; its seeds are in seeds/NAME. One that has none starts real processes, and only
# ./dev fuzz runs it.
fuzzers = [
  ['container', layer['daemon/resolver']],
  ['dictionary', client_core],
  ['elf', layer['daemon/resolver']],
  ['events', [client_core, layer['daemon/serve']]],
  ['expression', layer['daemon/resolver']],
  ['flow', layer['daemon/resolver']],
  ['gopclntab', layer['daemon/resolver']],
  ['history', layer['daemon/keep']],
  ['invocation', layer['daemon/collect']],
  ['names', layer['daemon/resolver']],
  ['perf-map', layer['daemon/resolver']],
  ['python', layer['daemon/resolver']],
  ['reply', client_core],
  ['request', layer['daemon/serve']],
  ['runtime', [layer['daemon/collect'], layer['daemon/resolver'],
               declare_dependency(link_args: '-Wl,--wrap=resolver_new,--wrap=resolver_submit')]],
  ['saved', client_core],
  ['times', client_core],
  ['unwind', layer['daemon/resolver']],
  ['viewer', client_core],
]

foreach fuzzer : fuzzers
  name = 'fuzz-' + fuzzer[0]
  if get_option('fuzz')
    executable(name, name + '.c', dependencies: fuzzer[1], link_args: '-fsanitize=fuzzer')
  else
    static_library(name, name + '.c', dependencies: fuzzer[1], build_by_default: false)
  endif
endforeach
