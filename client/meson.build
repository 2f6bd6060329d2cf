# Everything but main(), so that tests and fuzzers can link it.
client_core = layer['client/commands']
cpuprof = executable('cpuprof', 'main.c', dependencies: client_core, install: true)
