client_sources += files(
  'events.c',
  'flame.c',
  'folded.c',
  'format.c',
  'json-parts.c',
  'json.c',
  'outline.c',
  'pprof.c',
  'saved.c',
  'speedscope.c',
)
client_libraries += [dependency('libprotobuf-c'), dependency('zlib')]

client_sources += custom_target(
  input: 'pprof.proto',
  output: ['pprof.pb-c.c', 'pprof.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)
foreach file : ['page.html', 'flame.css', 'flame.js']
  client_sources += custom_target(
    input: '../../data/flame' / file,
    output: file + '.h',
    command: list_bytes,
    capture: true,
  )
endforeach
