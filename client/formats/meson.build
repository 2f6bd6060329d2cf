uses = ['proto/base', 'proto/model', 'proto/wire', 'client/base', 'client/source', 'client/dictionary', 'client/analysis']
libraries = [dependency('libprotobuf-c'), dependency('zlib')]
sources = files(
  'events.c',
  'flame.c',
  'folded.c',
  'format.c',
  'json-parts.c',
  'json.c',
  'pprof.c',
  'saved.c',
  'speedscope.c',
  'svg.c',
)
sources += custom_target(
  input: 'pprof.proto',
  output: ['pprof.pb-c.c', 'pprof.pb-c.h'],
  command: [find_program('protoc'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)
foreach file : ['page.html', 'flame.css', 'flame.js']
  sources += custom_target(input: '../../data/flame' / file, output: file + '.h', command: list_bytes, capture: true)
endforeach
