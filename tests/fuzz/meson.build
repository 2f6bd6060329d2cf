# Each is fuzz-NAME.c, with what it links; its seeds are in seeds/NAME.
fuzzers = [
  ['dictionary', client_core],
  ['elf', daemon_core],
  ['events', [client_core, daemon_core]],
  ['expression', daemon_core],
  ['gopclntab', daemon_core],
  ['history', history_core],
  ['perf-map', daemon_core],
  ['python', daemon_core],
  ['reply', client_core],
  ['request', daemon_core],
  ['saved', client_core],
  ['times', client_core],
  ['unwind', daemon_core],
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
