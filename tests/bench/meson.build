# The parts of benchmarks that are written in C. Each is NAME.c, with what it links.
benchmarks = [
  ['history', layer['daemon/keep']],
  ['window', layer['daemon/serve']],
]

foreach bench : benchmarks
  executable('bench-' + bench[0], bench[0] + '.c', dependencies: bench[1], build_by_default: false)
endforeach

# An integration test runs this one too.
executable('hidden-tables', 'hidden-tables.c', dependencies: layer['daemon/resolver'])
